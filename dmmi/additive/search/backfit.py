"""Backfitting on a sample: each term in turn takes its best kernel and variance for the others' residual.

Other losses than squared error are replaced by a quadratic at the start of each sweep. Its weights are kept
until they have drifted, since new ones mean diagonalising every term again.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from operator import attrgetter

import numpy as np

from dmmi._types import Floats
from dmmi.additive._settings import Settings
from dmmi.additive.joint.estimate import Estimate
from dmmi.additive.joint.passes import Linearised
from dmmi.additive.prior.axes import SampleAxes
from dmmi.additive.prior.details import sharpest_step
from dmmi.additive.rows.observed import Units, by_row, derivatives, dispersion_sums, row_parts
from dmmi.additive.search.candidates import Candidate, Candidates
from dmmi.additive.search.gram import CellGram
from dmmi.additive.search.groups import RandomIntercepts
from dmmi.additive.search.screening import Probes, screening_sums
from dmmi.additive.search.spectrum import Choice
from dmmi.additive.tuning import TUNING
from dmmi.runtime import Rows, Runtime, check_cancelled


class Backfit(Candidates):
    def __init__(self, axes: SampleAxes, units: Units, settings: Settings, runtime: Runtime) -> None:
        self.sample, self.units, loss = axes.sample, units, settings.loss
        super().__init__(
            axes, settings, runtime, loss, loss.start(self.sample.y, self.sample.weight, self.sample.offset)
        )
        self.eta = self.intercept[:, None] + self.sample.offset
        self.weight = np.zeros_like(self.eta)
        """The quadratic's weights."""
        self._groups: RandomIntercepts | None = None
        self.measure_discounts: Callable[[], Floats] | None = None
        """For rows that are not independent."""
        self._discounted_at = np.inf
        self._linearise()

    @cached_property
    def _distinct_rows(self) -> int:
        return len(np.unique(np.vstack([self.axes.places[self.axes.main], self.sample.y]), axis=1).T)

    @property
    def is_saturated(self) -> bool:
        """Rows that are repeated, y and all, look free of noise, and the evidence would interpolate them."""
        dof = self.dof / len(self.eta)
        is_possible = (
            len(self.sample.y) < 20 * dof
        )  # counting the distinct rows of a large table takes a while
        return is_possible and dof > TUNING.saturated * self._distinct_rows

    def _linearise(self) -> None:
        sample, dof = self.sample, self.dof
        self.loss = self.loss.refitted(sample.y, by_row(self.eta), sample.weight, dof, sample.repeats.sum())
        gradient, curvature = derivatives(self.loss, sample.y, self.eta)
        sums = dispersion_sums(sample.weight, sample.repeats, gradient, curvature)
        self.dispersion = self.units.dispersion(self.loss, sums, dof)
        self.residual, weight = -sample.weight * gradient, sample.weight * curvature
        drifts = np.abs(weight - self.weight).sum(axis=1)
        # A rare class has little of the total weight, and must not be left with stale ones.
        if (
            drifts.sum() > TUNING.drift * weight.sum()
            or (drifts > 2 * TUNING.drift * weight.sum(axis=1)).any()
        ):
            self.weight = np.maximum(weight, 1e-4 * sample.weight * curvature.mean(axis=1, keepdims=True))
            self._set_groups(None)

    def _set_groups(self, groups: RandomIntercepts | None) -> None:
        self._groups = groups
        for candidate in self.candidates.values():
            candidate.forget_weights()

    def _total(self, candidate: Candidate, values: Floats) -> Floats:
        return np.array([candidate.layout.total(self.axes.places, own) for own in values])

    def _sums(self, candidate: Candidate, amounts: Floats) -> Floats:
        return np.array([candidate.layout.sum_rows(self.axes.places, own) for own in amounts])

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

    def move(self, candidates: Sequence[Candidate], changes: Sequence[Floats]) -> None:
        """Add to the candidates' values, as far as the quadratic can be trusted."""
        change = np.zeros_like(self.eta)
        for candidate, own in zip(candidates, changes, strict=True):
            change += self._total(candidate, own)
        step = self._safe_step(change, self.residual)
        for candidate, own in zip(candidates, changes, strict=True):
            candidate.values = candidate.values + step * own
        self.eta += step * change
        self._linearise()

    def prepare(self, candidates: Iterable[Candidate]) -> None:
        stale = sorted(
            (candidate for candidate in candidates if not candidate.is_prepared),
            key=lambda candidate: -candidate.values.size,
        )
        self.runtime.run([(self._prepare, candidate) for candidate in stale])

    def _prepare(self, candidate: Candidate) -> None:
        if candidate.gram is None:
            layout, places, groups = candidate.layout, self.axes.places, self._groups_for(candidate)
            moments = np.array([layout.moments(0, places, weight) for weight in self.weight])
            candidate.gram = CellGram(moments, () if groups is None else groups.absorbed(layout, places))
        candidate.diagonalise()

    def _groups_for(self, candidate: Candidate) -> RandomIntercepts | None:
        return None if candidate.features == self.settings.random else self._groups

    def residual_sums(self, candidate: Candidate) -> Floats:
        return self._sums(candidate, self.residual)

    def square_sums(self, candidate: Candidate) -> Floats:
        return self._sums(candidate, self.residual**2 / self.sample.repeats)

    def screening_sums(self, leaders: Probes, partners: Probes) -> Floats:
        arguments = (screening_sums, leaders, partners, self.axes.places, self.residual, self.weight)
        return np.sum(
            self.runtime.run([(*arguments, rows) for rows in row_parts(len(self.sample.y))]), axis=0
        )

    def left_out_gains(self, candidate: Candidate, choice: Choice) -> Floats:
        """What the term, so fitted, adds to each row's log likelihood if it is left out, others held."""
        spectrum, weight = choice.spectrum, self.weight
        leverage = weight / self.sample.repeats * self._total(candidate, spectrum.variances(choice.ratio))
        leverage *= choice.dof / np.sum(
            leverage * self.sample.repeats
        )  # it is less between knots than at them

        def centred(values: Floats) -> Floats:
            fitted = weight * self._total(candidate, values)
            return fitted - weight * (fitted.sum(axis=1) / weight.sum(axis=1))[:, None]

        without = self.residual + centred(candidate.values)
        left_out = (without - centred(spectrum.prior.basis.values(choice.coef))) / (
            1 - np.minimum(leverage, 0.9)
        )
        return np.sum((without**2 - left_out**2) / weight, axis=0) / (2 * self.dispersion)

    def sharpen(self, candidate: Candidate, steps: Iterable[int]) -> Floats:
        (number,), output = candidate.offer.axes, int(np.argmax(np.ptp(candidate.values, axis=1)))
        places, axis, weight = self.axes.places[number], self.axes.marginals[number].axis, self.weight[output]
        x = self.sample.X[:, axis.feature]
        x = x if axis.cycle is None else axis.cycle.wrap(x)
        partial = self.residual[output] + weight * candidate.layout.total(
            self.axes.places, candidate.values[output]
        )
        knots: list[float] = []
        for step in steps:
            near = np.flatnonzero((step - 1 <= places) & (places <= min(step + 2, axis.missing - 1)))
            knots.extend(sharpest_step(x[near], weight[near], partial[near]))
        return np.setdiff1d(knots, axis.knots)

    def settle(self, candidates: Sequence[Candidate]) -> None:
        """Let these candidates choose anew, and then bring the model's terms to rest."""
        for sweep in range(TUNING.sweeps * (1 if self.loss.is_quadratic else 2)):
            # A discount is relative to the dispersion, and must be right before any term can exploit it.
            if self.measure_discounts and (sweep < 2 or self.dispersion < 0.9 * self._discounted_at):
                self.discounts, self._discounted_at = self.measure_discounts(), self.dispersion
            moved = self._sweep(candidates if sweep == 0 else self.active, every_kernel=sweep % 2 == 0)
            if moved < 1 + TUNING.settled * self.dof:
                return

    def _sweep(self, candidates: Sequence[Candidate], every_kernel: bool) -> float:
        """Returns how far the fit moved, in squared standard errors."""
        self._eliminate_groups()
        self.prepare(candidates)
        charges, expected = self.charges(), self.expectations()
        before = {candidate: candidate.values for candidate in self.candidates.values()}
        residual, intercept = self.residual.copy(), self.intercept.copy()
        shift = self.residual.sum(axis=1) / self.weight.sum(axis=1)
        self.intercept += shift
        self.residual -= self.weight * shift[:, None]
        for candidate in candidates:
            check_cancelled()
            sums = self.residual_sums(candidate)
            priors = candidate.priors
            if (
                not every_kernel
                and candidate.choice is not None
                and candidate.choice.spectrum.prior in priors
            ):
                priors = [candidate.choice.spectrum.prior]
            choice = self.best_choice(candidate, sums, expected, priors)
            charge = charges(candidate.features)
            stays = candidate.is_kept or choice.score > charge or self._gain_on_rows(candidate) > charge
            self.set_choice(candidate, choice if stays else None)
            self._update(candidate, sums)
        change = (residual - self.residual) / self.weight
        if (step := self._safe_step(change, residual)) < 1:
            for candidate, values in before.items():
                candidate.values = values + step * (candidate.values - values)
            self.intercept = intercept + step * (self.intercept - intercept)
        if (random := self.candidates.get(self.settings.random)) is not None and random.component is not None:
            random.component = replace(random.component, coef=random.values[:, :-1])
        self.eta += step * change
        moved = float(np.vdot(self.weight * change, change))
        self._linearise()
        return moved / self.dispersion

    def _gain_on_rows(self, candidate: Candidate) -> float:
        """A cautious log evidence from the loss itself, since the quadratic misses separated classes."""
        if self.loss.link == "identity" or candidate.choice is None:
            return -np.inf
        values, y = self._total(candidate, candidate.values), self.sample.y
        values -= values.mean(axis=1, keepdims=True)
        if np.mean(values**2) < 1:
            return -np.inf
        rise = self.loss.deviance(y, by_row(self.eta - values)) - self.loss.deviance(y, by_row(self.eta))
        return float(
            self.sample.weight @ rise / (2 * self.dispersion * self.discount(candidate.features))
            - 2 * candidate.choice.dof
        )

    def _update(self, candidate: Candidate, residual_sums: Floats) -> None:
        """Give the candidate its component's values. The intercepts, fixed and random, move to suit them."""
        values = (
            np.zeros_like(candidate.values) if candidate.component is None else candidate.component.values
        )
        change, candidate.values = values - candidate.values, values
        if not change.any():
            return
        shift = (
            residual_sums.sum(axis=1) - np.sum(candidate.cells.mass * change, axis=1)
        ) / candidate.cells.mass.sum(axis=1)
        self.intercept += shift
        for output, own in enumerate(change + shift[:, None]):
            moved = candidate.layout.total(self.axes.places, own)
            moved *= self.weight[output]
            if (groups := self._groups_for(candidate)) is not None:
                random = self.candidates[self.settings.random]
                random.values = groups.follow(random.values, output, moved)
            self.residual[output] -= moved

    def _eliminate_groups(self) -> None:
        """Let every visit move the random intercepts too, or a group's traits would compete with them."""
        random = self.candidates.get(self.settings.random)
        if random is None or random.choice is None:
            return
        if self._groups is None or not 0.5 < random.choice.ratio / self._groups.ratio < 2:
            places = self.axes.places[random.offer.axes[0]]
            self._set_groups(
                RandomIntercepts(places, random.values.shape[1], self.weight, random.choice.ratio)
            )

    def _safe_step(self, change: Floats, residual: Floats) -> float:
        """The longest of the steps 1, ½, ¼, ... over which the loss is not far above the quadratic."""
        if self.loss.is_quadratic:
            return 1.0
        y, weight, step = self.sample.y, self.sample.weight, 1.0
        slope, size = np.vdot(residual, change), np.vdot(self.weight * change, change)
        deviance = weight @ self.loss.deviance(y, by_row(self.eta))
        while step > 1e-4:
            rise = (
                weight @ self.loss.deviance(y, by_row(self.eta + step * change)) - deviance + 2 * step * slope
            )
            if rise <= 1.6 * step * size + 1e-10 * abs(deviance):
                break
            step /= 2
        return step
