"""Backfitting on a sample: each term in turn takes its best kernel and variance for the others' residual.

Other losses than squared error are replaced by a quadratic at the start of each sweep. Its weights are kept
until they have drifted, since new ones mean diagonalising every term again.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from dmmi._types import Floats
from dmmi.additive.joint.estimate import Component, Estimate
from dmmi.additive.joint.passes import Linearised
from dmmi.additive.joint.variances import ratio_prior
from dmmi.additive.prior.basis import Basis
from dmmi.additive.prior.details import sharpest_step
from dmmi.additive.rows.observed import by_row, derivatives, dispersion_sums, row_parts
from dmmi.additive.rows.problem import Problem
from dmmi.additive.search.candidate import Candidate
from dmmi.additive.search.gram import CellGram, scatter_moments
from dmmi.additive.search.groups import RandomIntercepts
from dmmi.additive.search.screening import Probes, screening_sums
from dmmi.additive.search.state import Search
from dmmi.additive.tuning import TUNING
from dmmi.runtime import Rows, check_cancelled

_STALE = 0.01  # discounts are measured again once the fit has moved by this share of the noise
_MOST_RISE = 2 * np.log(100)  # of a row's deviance: its class becomes a hundred times less likely


class Backfit(Search):
    """The search on rows that are in this process. It keeps their residual up to date after every visit."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.sample = problem.sample
        self.units = problem.units
        self.eta = self.intercept[:, None] + self.sample.offset
        self._groups: RandomIntercepts | None = None
        """As the candidates' Gram matrices have them, at nearly the variances of `_fitted_groups`."""
        self._moved_since_discounts = 0.0
        self._linearise()

    @property
    def random(self) -> list[Candidate]:
        """The groups' intercepts."""
        return [c for c in self.everything if self.settings.role(c.features) == "random"]

    def total(self, function: Callable[..., Any], *args: Any) -> Any:
        chunks = [
            (self.sample.take(rows), self.residual[:, rows], self.weight[:, rows])
            for rows in row_parts(len(self.sample.y))
        ]
        return Rows(self.runtime, chunks).sum(function, *args)

    def _linearise(self) -> None:
        sample = self.sample
        dof = self.dof
        self.loss = sample.refitted(self.loss, self.eta, dof, sample.repeats.sum())
        gradient, curvature = derivatives(self.loss, sample.y, self.eta)
        sums = dispersion_sums(sample.weight, sample.repeats, gradient, curvature)
        self.dispersion = self.units.dispersion(self.loss, sums, dof)
        self.residual = -sample.weight * gradient
        weight = sample.weight * curvature
        if (np.abs(weight - self.weight).sum(axis=1) > TUNING.drift * weight.sum(axis=1)).any():
            self.weight = np.maximum(weight, 1e-4 * sample.weight * curvature.mean(axis=1, keepdims=True))
            self._set_groups(None)

    def _set_groups(self, groups: RandomIntercepts | None) -> None:
        self._groups = groups
        for candidate in self.candidates.values():
            candidate.forget_weights()

    def _total(self, candidate: Candidate, tables: Floats) -> Floats:
        return np.array([candidate.layout.total(self.axes.places, values) for values in tables])

    def _sums(self, candidate: Candidate, amounts: Floats) -> Floats:
        return np.array([candidate.layout.sum_rows(self.axes.places, amount) for amount in amounts])

    def set_values(self, candidate: Candidate, values: Floats) -> None:
        if (change := values - candidate.values).any():
            moved = self._total(candidate, change)
            self.eta += moved
            self.residual -= self.weight * moved
        candidate.values = values

    def adopt(self, estimate: Estimate, rows: Rows[Linearised]) -> None:
        super().adopt(estimate, rows)
        self.eta = np.hstack(rows.map(attrgetter("eta")))
        self._linearise()
        self.dispersion = estimate.dispersion

    def move(self, changes: dict[Candidate, Floats]) -> None:
        """Add to the candidates' values, as far as the quadratic can be trusted."""
        change = np.sum([self._total(*pair) for pair in changes.items()], axis=0)
        step = self._safe_step(change, self.residual)
        for candidate, tables in changes.items():
            candidate.values = candidate.values + step * tables
        self.eta += step * change
        self._linearise()

    def prepare(self, candidates: Iterable[Candidate]) -> None:
        candidates = list(candidates)
        self.runtime.run([(self._sum_gram, candidate) for candidate in candidates if candidate.gram is None])
        self.diagonalise(candidates)

    def _sum_gram(self, candidate: Candidate) -> None:
        layout = candidate.layout
        groups = self._groups_for(candidate)
        moments = np.array([layout.moments(0, self.axes.places, weight) for weight in self.weight])
        candidate.gram = CellGram(moments, groups.absorbed(layout, self.axes.places) if groups else ())
        if groups and isinstance(basis := candidate.offer.priors[0].basis, Basis):
            first = basis.take(np.arange(1))
            whole, left = (cells.of_basis(first).sum() for cells in (CellGram(moments), candidate.gram))
            candidate.dilution = float(whole / max(left, 1e-9 * whole))

    def _groups_for(self, candidate: Candidate) -> RandomIntercepts | None:
        return None if self.settings.role(candidate.features) == "random" else self._groups

    def residual_sums(self, candidate: Candidate) -> Floats:
        return self._sums(candidate, self.residual)

    def square_sums(self, candidate: Candidate) -> Floats:
        return self._sums(candidate, self.residual**2 / self.sample.repeats)

    def screening_sums(self, leaders: Probes, partners: Probes) -> Floats:
        call = (screening_sums, leaders, partners, self.axes.places, self.residual, self.weight)
        return np.sum(self.runtime.run([(*call, rows) for rows in row_parts(len(self.sample.y))]), axis=0)

    def scatters(self, changes: Sequence[tuple[Candidate, Floats]]) -> list[CellGram]:
        rows = (self.axes.places, self.residual, self.weight, self.sample.repeats)
        calls = [(scatter_moments, c.layout, c.cells.centred(change), *rows) for c, change in changes]
        return [CellGram(moments) for moments in self.runtime.run(calls)]

    def sharpen(self, candidate: Candidate, steps: Iterable[int]) -> Floats:
        (number,) = candidate.offer.axes
        output = int(np.argmax(np.ptp(candidate.values, axis=1)))
        places = self.axes.places[number]
        axis = self.axes.marginals[number].axis
        x = self.sample.X[:, axis.feature]
        x = x if axis.cycle is None else axis.cycle.wrap(x)
        weight = self.weight[output]
        partial = self.residual[output] + weight * self._total(candidate, candidate.values[[output]])[0]
        knots: list[float] = []
        for step in steps:
            near = np.flatnonzero((step - 1 <= places) & (places <= min(step + 2, axis.missing - 1)))
            knots.extend(sharpest_step(x[near], weight[near], partial[near]))
        return np.setdiff1d(knots, axis.knots)

    def settle(self, candidates: Iterable[Candidate], slack: float = 0.0) -> None:
        """Let these candidates choose anew, with this slack on their charges, and then bring all to rest."""
        visited = list(dict.fromkeys(candidates))
        for sweep in range(TUNING.sweeps * (1 if self.loss.is_quadratic else 2)):
            moved = self._sweep(visited, sweep % 2 == 0, slack)
            self._moved_since_discounts += moved
            if moved < 1 + TUNING.settled * self.dof:
                return
            # One term's effect is noise that the others' rows share. So with discounts the slack lasts.
            if not (slack and self.dependence):
                visited = [candidate for candidate in self.active if candidate.is_major]
                slack = 0.0

    def _sweep(self, candidates: Sequence[Candidate], every_kernel: bool, slack: float) -> float:
        """Returns how far the fit moved, in squared standard errors."""
        before = {candidate: candidate.values for candidate in self.candidates.values()}
        residual = self.residual.copy()
        intercept = self.intercept.copy()
        shift = self.residual.sum(axis=1) / self.weight.sum(axis=1)
        self.intercept += shift
        self.residual -= self.weight * shift[:, None]
        self._visit_groups()
        intercepts = self.random
        candidates = [candidate for candidate in candidates if candidate not in intercepts]
        # A discount must be right before any term can exploit it.
        if self._moved_since_discounts > max(self.dof, _STALE * self.n_rows):
            self.discounts.clear()
            self._moved_since_discounts = 0.0
        if candidates:
            self.measure_discounts()
        if any(c.component and c.component.discount != self.discount(c.features) for c in self.random):
            self._visit_groups()
        self.prepare(candidates)
        expected = self.expectations()
        for candidate in candidates:
            check_cancelled()
            sums = self.residual_sums(candidate)
            priors = candidate.priors
            if not every_kernel and candidate.prior in priors:
                priors = [candidate.prior]
            candidate.prior, fit = self.choose(candidate, sums, expected, priors)
            if (gain := self._gain_on_rows(candidate)) > fit.evidence:
                fit = replace(fit, evidence=gain)
            self.admit(candidate, fit, expected.charges, slack)
            self._update(candidate, sums)
        change = (residual - self.residual) / self.weight
        if (step := self._safe_step(change, residual)) < 1:
            for candidate, values in before.items():
                candidate.values = values + step * (candidate.values - values)
            self.intercept = intercept + step * (self.intercept - intercept)
        for random in intercepts:
            assert random.component
            random.component = replace(random.component, coef=random.values[:, :-1])
        self.eta += step * change
        moved = float(np.vdot(self.weight * change, change))
        self._linearise()
        return moved / self.dispersion

    def _gain_on_rows(self, candidate: Candidate) -> float:
        """A cautious log evidence from the loss itself, since the quadratic misses separated classes."""
        if not self.loss.may_separate or candidate.component is None:
            return -np.inf
        values = self._total(candidate, candidate.values)
        values -= values.mean(axis=1, keepdims=True)
        if np.mean(values**2) < 1:
            return -np.inf
        y = self.sample.y
        rise = self.loss.deviance(y, by_row(self.eta - values)) - self.loss.deviance(y, by_row(self.eta))
        dispersion = self.dispersion * self.discount(candidate.features)
        return float(self.sample.weight @ rise / (2 * dispersion) - 2 * candidate.component.dof)

    def _update(self, candidate: Candidate, residual_sums: Floats) -> None:
        """Give the candidate its component's values. The intercepts, fixed and random, move to suit them."""
        values = candidate.component.values if candidate.component else np.zeros_like(candidate.values)
        change = values - candidate.values
        candidate.values = values
        if not change.any():
            return
        mass = candidate.cells.mass
        shift = (residual_sums.sum(axis=1) - np.sum(mass * change, axis=1)) / mass.sum(axis=1)
        self.intercept += shift
        for output, table in enumerate(change + shift[:, None]):
            moved = candidate.layout.total(self.axes.places, table)
            moved *= self.weight[output]
            if self._groups:
                self._move_groups(output, self._groups.follow(output, moved))
            self.residual[output] -= moved

    def _move_groups(self, output: int, change: Floats) -> None:
        for random in self.random:
            size = random.values.shape[1]
            random.values = random.values.copy()
            random.values[output] += change[:size]
            change = change[size:]

    def _visit_groups(self) -> None:
        """Other visits move the intercepts too, or a group's traits would compete with them."""
        if not (random := self.random):
            return
        sizes = [candidate.values.shape[1] for candidate in random]
        ratios = np.array([c.component.ratio if c.component else 0.1 / self.dispersion for c in random])
        if self._groups is None:
            places = [self.axes.places[candidate.offer.axes[0]] for candidate in random]
            self._fitted_groups = RandomIntercepts(places, sizes, self.weight, ratios)
        highest = np.exp([ratio_prior(self.loss, self.dispersion, 1, c.component).highest for c in random])
        discounts = np.array([self.discount(candidate.features) for candidate in random])
        values = np.hstack([candidate.values for candidate in random])
        assert self.dependence
        between = [
            len(values) + sum(c.dof for term, c in self.components.items() if traits.issuperset(term))
            for traits in (self.dependence.traits[candidate.features[0]] for candidate in random)
        ]
        groups, values = self._fitted_groups.refitted(
            values, self.residual, self.dispersion * discounts, highest, np.array(between)
        )
        self._fitted_groups = groups
        tables = np.split(values, np.cumsum(sizes)[:-1], axis=1)
        for candidate, table, ratio, dof in zip(random, tables, groups.ratios, groups.dof, strict=True):
            self.residual -= self.weight * self._total(candidate, table - candidate.values)
            candidate.values = table
            candidate.prior = candidate.offer.priors[0]
            candidate.component = Component(
                candidate.prior.basis,
                float(ratio),
                table[:, :-1],
                "random",
                discount=self.discount(candidate.features),
                dof=float(dof),
                evidence=0.0,
            )
        if self._groups is None or np.abs(np.log(groups.ratios / self._groups.ratios)).max() > np.log(2):
            self._set_groups(groups)

    def _safe_step(self, change: Floats, residual: Floats) -> float:
        """The longest of the steps 1, ½, ¼, ... over which the loss is not far above the quadratic."""
        if self.loss.is_quadratic:
            return 1.0

        def deviances(step: float) -> Floats:
            return self.loss.deviance(self.sample.y, by_row(self.eta + step * change))

        start = deviances(0.0)
        weight = self.sample.weight
        slope = np.vdot(residual, change)
        size = np.vdot(self.weight * change, change)
        rounding = 1e-10 * abs(weight @ start)
        step = 1.0
        while step > 1e-4:
            rises = deviances(step) - start
            # Classes all move at once. The others' gain would hide a few rows thrown too far to come back.
            throws = self.loss.outputs_are_classes and rises.max() > _MOST_RISE
            if not throws and weight @ rises <= step * (1.6 * size - 2 * slope) + rounding:
                break
            step /= 2
        return step
