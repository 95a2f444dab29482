"""A fitted model of the log hazard. Its last feature is time, which the rows given here lack."""

from collections.abc import Callable, Sequence
from dataclasses import field, replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, roots_hermitenorm

from dmmi._records import record
from dmmi._types import Floats
from dmmi.additive.model.fitted import AdditiveModel
from dmmi.additive.model.posterior import Combinations
from dmmi.additive.survival.cells import Stays, exposures, middles
from dmmi.data.table import Chunk, Feature
from dmmi.terms import Term, TermSum, read_along

_TILE_ROWS = 8192
_FRAILTY_NODES = 24


@record("additive.follow-up")
class FollowUp:
    time: Feature
    """The times of exit, under the name that terms have for time. Its range is that of `edges`."""
    edges: Floats
    """Of the cells."""
    events: Floats
    """The weight of the events in each cell."""
    frailty: float = 0.0
    """The standard deviation of a new group's log hazard around the terms."""
    curves: Floats | None = None
    """`SurvivalModel.curves` of the training rows."""

    @property
    def middles(self) -> Floats:
        """The times at which the hazard is read."""
        return middles(self.edges)

    @cached_property
    def frailties(self) -> tuple[Floats, Floats]:
        """Factors of the hazard and their weights, by which an average over new groups is taken."""
        nodes, weights = roots_hermitenorm(_FRAILTY_NODES if self.frailty else 1)
        return np.exp(self.frailty * nodes), weights / weights.sum()

    def marginal(self, cumulative: Floats) -> tuple[Floats, Floats]:
        """The cumulative hazard over new groups, from that of a middling one, and its derivative in that."""
        if not self.frailty:
            return cumulative, np.ones_like(cumulative)
        factors, weights = self.frailties
        total, moment, lost = np.zeros((3, *cumulative.shape))
        for factor, weight in zip(factors, weights, strict=True):
            change = weight * np.expm1(-cumulative * (factor - factors[0]))
            lost += change  # so that survival starts at exactly 1
            total += weight + change
            moment += (weight + change) * factor
        total = np.maximum(total, weights[0])
        logs = np.where(lost > -0.5, np.log1p(lost.clip(-0.5)), np.log(total))
        return cumulative * factors[0] - logs, moment / total


@record("additive.survival-model")
class SurvivalModel(AdditiveModel):
    follow_up: FollowUp = field(kw_only=True)

    @property
    def time(self) -> int:
        """Its position among the features."""
        return len(self.monotone) - 1

    @cached_property
    def p_values(self) -> Floats:
        """The baseline has none, since its trend was chosen before its errors were."""
        return np.where([term == (self.time,) for term in self.terms], np.nan, super().p_values)

    @cached_property
    def steady(self) -> TermSum:
        """The terms without time."""
        return TermSum(0.0, tuple(term for term in self.sums[0].terms if self.time not in term.features))

    @cached_property
    def by_cell(self) -> tuple[TermSum, ...]:
        return self.at_times(self.follow_up.middles)

    def at_times(self, times: Floats) -> tuple[TermSum, ...]:
        """The rest of the log hazard at each time: the baseline, as the intercept, and the interactions."""
        baseline = np.full(len(times), self.sums[0].intercept)
        tables = []
        for term in self.sums[0].terms:
            if term.features == (self.time,):
                baseline += term.at(times[:, None])
            elif self.time in term.features:
                places = term.axes[-1].places(times)
                tables.append((term.axes[:-1], read_along(term.values, len(term.axes) - 1, places)))
        return tuple(
            TermSum(value, tuple(Term(axes, values[..., place].copy()) for axes, values in tables))
            for place, value in enumerate(baseline.tolist())
        )

    def log_hazards(self, X: Floats, by_time: Sequence[TermSum] | None = None) -> Floats:
        """(rows, cells), or at the times of `at_times`."""
        by_time = by_time or self.by_cell
        if not by_time[0].terms:
            return np.add.outer(self.steady.total(X), [total.intercept for total in by_time])
        return self.steady.total(X)[:, None] + np.column_stack([total.total(X) for total in by_time])

    def hazards(self, X: Floats) -> Floats:
        return self.loss.mean(self.log_hazards(X))

    def survival(self, times: Floats, X: Floats) -> Floats:
        """(rows, times)."""
        passed = exposures(self.follow_up.edges, times).T
        order = np.argsort(times)

        def of_tile(rows: Floats) -> Floats:
            cumulative = self.follow_up.marginal(self.hazards(rows) @ passed)[0]
            cumulative[:, order] = np.maximum.accumulate(cumulative[:, order], axis=1)  # against rounding
            return np.exp(-cumulative)

        return in_tiles(of_tile, X)

    def risk(self, X: Floats) -> Floats:
        """The log of the cumulative hazard, averaged over the training events, over the baseline's."""
        if not self.by_cell[0].terms:
            return self.steady.total(X)
        events = self.follow_up.events
        passed = np.diff(self.follow_up.edges) * (np.cumsum(events[::-1])[::-1] - events / 2)
        baseline = logsumexp([total.intercept for total in self.by_cell], b=passed)
        return in_tiles(lambda rows: logsumexp(self.log_hazards(rows), axis=1, b=passed), X) - baseline

    def summed_effect(
        self, numbers: Sequence[int], rows: Floats, reference: Floats | None
    ) -> tuple[Floats, Floats]:
        """Some terms at rows that have the time too, and the standard error.

        With a reference they are less the same there, and without one they include the intercept.
        """

        def at(X: Floats) -> tuple[Floats, Combinations]:
            values = np.full(len(X), self.sums[0].intercept)
            terms, doubts = {}, {}
            for number in numbers:
                columns = X[:, self.terms[number]]
                values += self.term_values(number, columns)
                terms[number], doubts[number] = self.posterior.term(number).design(columns, with_unseen=False)
            return values, Combinations(np.ones(len(X)), terms, doubts)

        values, design = at(rows)
        if reference is not None:
            base_values, base_design = at(reference)
            values, design = values - base_values, design - base_design
        return values, self.posterior.scale * np.sqrt(self.posterior.covariance(design, self.loss).ravel())

    def curves(self, rows: Chunk) -> Floats:
        """(2, edges): Kaplan and Meier's survival of these subjects, and the model's. NaN after the last.

        The model's follows the mean hazard of those at risk, so the two agree whoever enters or leaves.
        """
        edges = self.follow_up.edges
        stays = Stays.of(rows)
        widths = np.diff(edges)
        cumulative = self.follow_up.marginal(np.cumsum(self.hazards(rows.X) * widths, axis=1))[0]
        at_risk = (exposures(edges, stays.exit) - exposures(edges, stays.entry)) * rows.weight[:, None]
        total = at_risk.sum(axis=0)
        rises = np.sum(np.diff(cumulative, prepend=0.0) * at_risk, axis=0) / np.where(total > 0, total, 1.0)
        curves = np.array([_kaplan_meier(stays, rows.weight, edges), np.exp(-np.r_[0.0, np.cumsum(rises)])])
        return np.where(np.r_[edges[0], edges[:-1]] < stays.exit.max(), curves, np.nan)

    def with_follow_up(self, **changes: object) -> "SurvivalModel":
        return replace(self, follow_up=replace(self.follow_up, **changes))  # type: ignore[arg-type]


def in_tiles(function: Callable[[Floats], Floats], X: Floats, size: int = _TILE_ROWS) -> Floats:
    """So that no array has a cell for each of very many rows."""
    return np.concatenate([function(X[first : first + size]) for first in range(0, len(X), size)])


def _kaplan_meier(stays: Stays, weight: Floats, at: Floats) -> Floats:
    times, which = np.unique(stays.exit[stays.has_event], return_inverse=True)
    events = np.bincount(which, weight[stays.has_event], len(times))

    def weight_before(values: Floats) -> Floats:
        sums = np.bincount(times.searchsorted(values, "right"), weight, len(times) + 1)
        return np.cumsum(sums[:-1], dtype=np.float64)

    at_risk = weight_before(stays.at_risk_after) - weight_before(stays.exit)
    return np.r_[1.0, np.cumprod(1 - events / np.maximum(at_risk, events))][times.searchsorted(at, "right")]
