"""The search on a table that is taller than its sample. One pass over the rows serves all terms at once."""

from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from dmmi._types import Floats
from dmmi.additive._limits import describe_cost
from dmmi.additive._settings import Features, Settings
from dmmi.additive.joint.estimate import Estimate
from dmmi.additive.joint.mode import Joint
from dmmi.additive.joint.passes import Linearised
from dmmi.additive.joint.selection import tune_jointly
from dmmi.additive.prior.catalogue import Catalogue, Prior
from dmmi.additive.rows.observed import Observed
from dmmi.additive.search.backfit import Backfit
from dmmi.additive.search.candidates import Candidate, Candidates
from dmmi.additive.search.gram import CellGram
from dmmi.additive.search.interactions import Screen
from dmmi.additive.search.refinement import refine
from dmmi.additive.search.screening import Probes, screening_sums
from dmmi.additive.search.spectrum import Choice
from dmmi.additive.search.steps import drop_idle_interactions
from dmmi.additive.search.tall_discounts import discounts_on_all_rows
from dmmi.additive.tuning import TUNING
from dmmi.data.table import Table
from dmmi.runtime import Rows
from dmmi.terms import Axes, Layout


def search_all_rows(
    found: Backfit, catalogue: Catalogue, banned: list[Features], table: Table, rows: Rows[Observed]
) -> Estimate:
    """Rounds of a joint fit, after which every term chooses anew from what that fit leaves.

    They find the weak terms and the fine detail that the sample could not show.
    """
    fit, estimate, settings = AllRows(found), found.estimate, replace(found.settings, max_terms=None)
    with rows.runtime.progress(f"Choosing terms on all rows ({describe_cost(table, settings)})") as bar:
        for number in range(TUNING.joint_rounds):
            joint = Joint(rows, table.n_rows, found.units, estimate, bar)
            tuned = table.remember(
                "additive-round", (settings, number), partial(_tuned, joint, estimate, settings)
            )
            linearised = joint.linearised(tuned)
            fit.adopt(tuned, linearised)
            fit.set_discounts(discounts_on_all_rows(fit, catalogue, linearised, table.n_rows))
            drop_idle_interactions(fit)
            before = {
                candidate.features: candidate.choice.spectrum.prior
                for candidate in fit.candidates.values()
                if candidate.choice
            }
            screen = Screen(fit, catalogue)
            screen.ban(banned)
            for term in screen.promising():
                fit.add(catalogue.offer(term))
            refine(fit, catalogue, list(fit.candidates.values()))
            estimate = fit.propose(before)
            if len(estimate.components) == len(before) and fit.dof < 1.2 * found.dof:
                break
    return estimate


def _tuned(joint: Joint, estimate: Estimate, settings: Settings) -> Estimate:
    return tune_jointly(joint, estimate, settings)[0]


class AllRows(Candidates):
    """Takes over the candidates that were found on the sample. `adopt` must come first."""

    def __init__(self, found: Candidates) -> None:
        super().__init__(found.axes, found.settings, found.runtime, found.loss, found.intercept)
        self.discounts, self.candidates = (
            found.discounts,
            {term: copy(candidate) for term, candidate in found.candidates.items()},
        )
        self.traits = found.traits
        self._sums: dict[tuple[int, ...], Floats] = {}
        """By a candidate's axes: the residual's sums and those of its square."""

    def adopt(self, estimate: Estimate, rows: Rows[Linearised]) -> None:
        super().adopt(estimate, rows)
        self._rows = rows
        for candidate in self.candidates.values():
            candidate.forget_weights()
            candidate.beaten = set(candidate.beaten) if len(candidate.features) == 1 else set()

    def set_discounts(self, discounts: Floats) -> None:
        doubts = {features: self._doubt(features) for features in self.candidates}
        self.discounts = discounts
        for features, candidate in self.candidates.items():
            if candidate.component is not None:
                charge = candidate.component.kernel_charge + self._doubt(features) - doubts[features]
                candidate.component = replace(
                    candidate.component, kernel_charge=charge, discount=self.discount(features)
                )

    def propose(self, before: dict[Features, Prior]) -> Estimate:
        """Let every candidate choose at once, for a joint fit to settle. Only that fit drops a term.

        `before` holds the kernels of the terms that are in the model.
        """
        self.prepare(self.candidates.values())
        charges, expected = self.charges(), self.expectations()
        for features, candidate in self.candidates.items():
            choice = self.best_choice(candidate, self.residual_sums(candidate), expected, candidate.priors)
            if features not in before:
                if choice.score / self._local_noise(candidate, choice) > charges(features):
                    self.set_choice(candidate, self._tempered(candidate, choice), share=0.0)
            elif choice.spectrum.prior is not before[features]:
                self.set_choice(candidate, choice)
        return self.estimate

    def _tempered(self, candidate: Candidate, choice: Choice) -> Choice:
        """Among rare events the quadratic overstates a new term's variance. The joint fit can raise it."""
        plausible = TUNING.plausible[len(candidate.features) > 1] / self.dispersion
        return choice if self.loss.link == "identity" else replace(choice, ratio=min(choice.ratio, plausible))

    def _local_noise(self, candidate: Candidate, choice: Choice) -> float:
        """The noise where a new term would act, over the dispersion, or its square.

        Rows cannot be left out here, and uneven noise inflates both the size and the number of false effects.
        But the square would also hide a main effect on rare events, which look like noise where they gather.
        """
        reach = choice.spectrum.prior.basis.values(choice.coef) ** 2
        expected = np.vdot(reach, candidate.cells.mass) * self.dispersion
        noise = max(1.0, float(np.vdot(reach, self.square_sums(candidate)) / (expected or 1.0)))
        return noise if len(candidate.features) == 1 and self.loss.link != "identity" else noise**2

    def _placing(self, terms: Iterable[Iterable[int]]) -> tuple[Axes, list[list[int]]]:
        """Only the axes of these terms, and each term's numbers among them."""
        numbers: dict[int, int] = {}
        renumbered = [[numbers.setdefault(axis, len(numbers)) for axis in term] for term in terms]
        return Axes([self.axes.marginals[number].axis for number in numbers]), renumbered

    def prepare(self, candidates: Iterable[Candidate]) -> None:
        candidates = list(candidates)
        if stale := [candidate for candidate in candidates if candidate.gram is None]:
            axes, terms = self._placing(candidate.offer.axes for candidate in stale)
            layout = Layout(terms, axes.sizes)
            sums, moments = self._rows.sum(_candidate_sums, axes, layout)
            for candidate, own, cells in zip(
                stale, moments, np.split(sums, layout.starts[1:], axis=2), strict=False
            ):
                candidate.gram, self._sums[candidate.offer.axes] = CellGram(own), cells
        self.runtime.run([(candidate.diagonalise,) for candidate in candidates if not candidate.is_prepared])

    def residual_sums(self, candidate: Candidate) -> Floats:
        return self._sums[candidate.offer.axes][0]

    def square_sums(self, candidate: Candidate) -> Floats:
        return self._sums[candidate.offer.axes][1]

    def screening_sums(self, leaders: Probes, partners: Probes) -> Floats:
        axes, terms = self._placing([*leaders.axes, *partners.axes])
        right = replace(partners, axes=terms[len(leaders.axes) :])
        left = right if leaders is partners else replace(leaders, axes=terms[: len(leaders.axes)])
        return self._rows.sum(_screening_sums, axes, left, right)


def _candidate_sums(chunk: Linearised, axes: Axes, layout: Layout) -> tuple[Floats, tuple[Floats, ...]]:
    """(2, outputs, cells) for the residual and its square, and each term's moments."""
    rows, places = chunk.rows, axes.places(chunk.rows.X)
    residual, weight = -rows.weight * chunk.gradient, rows.weight * chunk.curvature
    sums = [[layout.sum_rows(places, own) for own in both] for both in (residual, residual**2 / rows.repeats)]
    moments = (np.array([layout.moments(term, places, own) for own in weight]) for term in range(len(layout)))
    return np.array(sums), tuple(moments)


def _screening_sums(chunk: Linearised, axes: Axes, leaders: Probes, partners: Probes) -> Floats:
    residual, weight = -chunk.rows.weight * chunk.gradient, chunk.rows.weight * chunk.curvature
    return screening_sums(leaders, partners, axes.places(chunk.rows.X), residual, weight, slice(None))
