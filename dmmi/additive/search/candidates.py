"""The terms under trial, and the choice of each one's kernel and variance from its partial residual."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dmmi._types import Floats
from dmmi.additive._settings import Features, Settings
from dmmi.additive.joint.estimate import Component, Estimate
from dmmi.additive.joint.passes import Linearised
from dmmi.additive.joint.variances import RatioPrior, pooled_priors
from dmmi.additive.prior.axes import SampleAxes
from dmmi.additive.prior.catalogue import Offer, Prior
from dmmi.additive.prior.charges import Charges
from dmmi.additive.search.gram import CellGram
from dmmi.additive.search.screening import Probes
from dmmi.additive.search.spectrum import Choice, Spectrum
from dmmi.additive.tuning import TUNING
from dmmi.losses import Loss
from dmmi.runtime import Rows, Runtime
from dmmi.terms import Layout

_LARGEST_VARIANCE = 1e4  # of a term on a log or logit scale
_JAGGED_KERNELS = ("rough", "rougher", "values")
_CLEAR_EVIDENCE = 3.0
_EVEN_ODDS = 4  # imagined lines and curves, so that a few terms decide little


@dataclass(frozen=True)
class Expectations:
    """What the model's terms so far suggest of any one."""

    ratios: dict[int, RatioPrior]
    """By order. That of order 0 is for kept terms."""
    curve_charge: float
    """The log odds against a curve, where most main effects are lines."""


@dataclass(eq=False)
class Candidate:
    """A offer term and its present fit. Arrays are (outputs, cells)."""

    offer: Offer
    layout: Layout
    values: Floats
    is_kept: bool
    choice: Choice | None = None
    component: Component | None = None
    """Both are None while the term is not in the model."""
    gram: CellGram | None = None
    """Under the present weights. None until the candidate is prepared."""
    spectra: dict[Prior, Spectrum] = field(default_factory=dict)
    """The priors that have been diagonalised with `gram`."""
    is_checked: bool = False
    """Whether leaving rows out has borne the term out."""
    beaten: set[Prior] = field(default_factory=set)
    """Options that have lost so clearly that they are not tried again."""

    @property
    def features(self) -> Features:
        return self.offer.features

    @property
    def may_bend(self) -> bool:
        """Whether this is a main effect that chooses between a line and curves."""
        priors = self.offer.priors
        return len(self.features) == 1 and len(priors) > 1 and priors[0].kernel == "linear"

    @property
    def cells(self) -> CellGram:
        assert self.gram is not None
        return self.gram

    @property
    def priors(self) -> list[Prior]:
        return [prior for prior in self.offer.priors if prior not in self.beaten]

    @property
    def is_prepared(self) -> bool:
        return self.gram is not None and all(prior in self.spectra for prior in self.priors)

    def spectrum(self, prior: Prior) -> Spectrum:
        if prior not in self.spectra:
            self.spectra[prior] = Spectrum(prior, self.cells)
        return self.spectra[prior]

    def diagonalise(self) -> None:
        for prior in self.priors:
            self.spectrum(prior)

    def forget_weights(self) -> None:
        self.gram, self.spectra = None, {}

    def partial_sums(self, residual_sums: Floats) -> Floats:
        """The sums of the residual as it would be without this term."""
        return residual_sums + self.cells.times(self.values) if self.values.any() else residual_sums


class Candidates(ABC):
    """What the search works on. A subclass holds the rows, and moves the terms to fit them."""

    def __init__(
        self, axes: SampleAxes, settings: Settings, runtime: Runtime, loss: Loss, intercept: Floats
    ) -> None:
        self.axes, self.settings, self.runtime = axes, settings, runtime
        self.loss, self.intercept, self.dispersion = loss, intercept, 1.0
        self.is_lenient = False
        """Whether nearly all main effects are let in, for the joint evidence to judge."""
        self.candidates: dict[Features, Candidate] = {}
        self.discounts = np.ones(len(axes.features))
        """For each feature, how many rows count as one."""
        self.traits: set[int] = set()
        """The features that describe whole groups, and so have only as many witnesses as there are groups."""

    @abstractmethod
    def prepare(self, candidates: Iterable[Candidate]) -> None:
        """Diagonalise these candidates, and make their sums ready."""

    @abstractmethod
    def residual_sums(self, candidate: Candidate) -> Floats:
        """The weighted residual, summed on the candidate's cells."""

    @abstractmethod
    def square_sums(self, candidate: Candidate) -> Floats:
        """The same for its square."""

    @abstractmethod
    def screening_sums(self, leaders: Probes, partners: Probes) -> Floats: ...

    def set_values(self, candidate: Candidate, values: Floats) -> None:
        candidate.values = values

    def sharpen(self, candidate: Candidate, steps: Iterable[int]) -> Floats:
        """Knots that would put a curve's steps, which follow these knots, where the rows show them."""
        return np.empty(0)

    @property
    def active(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates.values() if candidate.choice is not None]

    @property
    def dof(self) -> float:
        return 1 + sum(
            candidate.choice.dof for candidate in self.candidates.values() if candidate.choice is not None
        )

    @property
    def estimate(self) -> Estimate:
        components = tuple(
            candidate.component for candidate in self.candidates.values() if candidate.component is not None
        )
        return Estimate(self.loss, self.intercept.copy(), components, self.dispersion)

    def discount(self, features: Features) -> float:
        """A product of features is no more alike from row to row than the least alike of them."""
        return min(float(self.discounts[feature]) for feature in features)

    def _doubt(self, features: Features) -> float:
        return TUNING.discount_charge * (self.discount(features) > 1 or self.traits.issuperset(features))

    def add(self, offer: Offer) -> Candidate:
        """A candidate for the offer. It replaces any that the term has, and starts from that one's values."""
        layout, features = self.axes.layout([offer.axes]), offer.features
        is_kept = features in self.settings.keep or features == self.settings.random
        candidate = Candidate(offer, layout, np.zeros((len(self.intercept), layout.starts[-1])), is_kept)
        if (old := self.candidates.get(features)) is not None:
            candidate.choice, candidate.component = old.choice, old.component
            if old.offer.axes == offer.axes:
                candidate.values, candidate.gram, candidate.spectra = old.values, old.gram, old.spectra
            else:
                self.set_values(candidate, self._moved(old, offer))
                self.set_values(old, np.zeros_like(old.values))
        self.candidates[features] = candidate
        return candidate

    def _moved(self, old: Candidate, offer: Offer) -> Floats:
        """A candidate's values on another offer's axes."""
        slots = []
        for before, after in zip(old.offer.axes, offer.axes, strict=True):
            axis, knots = self.axes.marginals[before].axis, self.axes.marginals[after].axis.knots
            inside = (
                axis.places(knots) if axis.discrete else np.interp(knots, axis.knots, range(axis.missing))
            )
            slots.append(np.append(inside, [axis.missing, axis.unseen]))
        places = np.array([grid.ravel() for grid in np.meshgrid(*slots, indexing="ij")])
        layout = Layout([range(len(slots))], old.layout.shapes[0])
        return np.array([layout.total(places, values) for values in old.values])

    def remove(self, candidate: Candidate) -> None:
        self.set_values(candidate, np.zeros_like(candidate.values))
        del self.candidates[candidate.features]

    def adopt(self, estimate: Estimate, rows: Rows[Linearised]) -> None:
        """Go on from a joint fit of the same terms, or of fewer."""
        fitted = {component.features: component for component in estimate.components}
        for features, candidate in self.candidates.items():
            candidate.component = fitted.get(features)
            candidate.values = (
                np.zeros_like(candidate.values) if candidate.component is None else candidate.component.values
            )
            candidate.choice = candidate.choice if features in fitted else None
        self.intercept, self.dispersion = estimate.intercept.copy(), estimate.dispersion

    def set_choice(self, candidate: Candidate, choice: Choice | None, share: float = 1.0) -> None:
        """Put the candidate in the model, with this share of the choice's coefficients, or take it out."""
        candidate.choice, candidate.component = choice, None
        if choice is not None:
            prior, discount = choice.spectrum.prior, self.discount(candidate.features)
            coef = share * choice.coef
            candidate.component = Component(
                prior.basis,
                choice.ratio,
                coef,
                prior.charge + self._doubt(candidate.features) - choice.forgone,
                candidate.is_kept,
                discount,
                choice.dof,
            )

    def charges(self) -> Charges:
        return Charges([candidate.features for candidate in self.active], self.settings, self.is_lenient)

    def expectations(self) -> Expectations:
        ratios = pooled_priors(
            [candidate.component for candidate in self.candidates.values() if candidate.component is not None]
        )
        highest = np.inf if self.loss.link == "identity" else np.log(_LARGEST_VARIANCE / self.dispersion)
        for order, expected in ratios.items():
            plausible = np.log(TUNING.plausible[order > 1] / self.dispersion)
            ratios[order] = replace(expected, highest=highest, plausible=plausible)
        is_line = [
            candidate.choice.is_line_best
            for candidate in self.candidates.values()
            if candidate.may_bend
            and candidate.choice is not None
            and candidate.choice.score > _CLEAR_EVIDENCE
        ]
        odds = (is_line.count(True) + _EVEN_ODDS) / (is_line.count(False) + _EVEN_ODDS)
        return Expectations(ratios, max(0.0, np.log(odds)))

    def best_choice(
        self, candidate: Candidate, residual_sums: Floats, expected: Expectations, priors: Sequence[Prior]
    ) -> Choice:
        sums, features = candidate.partial_sums(residual_sums), candidate.features
        ratios, dispersion = (
            expected.ratios[0 if candidate.is_kept else len(features)],
            self.dispersion * self.discount(features),
        )
        if len(features) == 1 and features[0] in self.traits:
            # A jagged curve of a trait would only take over the groups' intercepts.
            priors = [prior for prior in priors if prior.kernel not in _JAGGED_KERNELS] or priors
        choices = []
        for place, prior in enumerate(priors):
            choice = candidate.spectrum(prior).choose(sums, dispersion, ratios)
            charge = expected.curve_charge if candidate.may_bend and prior.kernel != "linear" else 0.0
            charge += self._doubt(features)
            # Of equal kernels the first wins, by a margin that rounding cannot overturn.
            choices.append(replace(choice, score=choice.score - charge - 1e-5 * place))
        best = max(choices, key=lambda choice: choice.score)
        if len(features) == 1:
            fading = np.exp(-expected.curve_charge)  # among many lines, one more is no surprise
            favoured = max(
                choices, key=lambda c: c.score + fading * TUNING.leads.get(c.spectrum.prior.kernel, 0.0)
            )
            is_line_best, forgone = best.spectrum.prior.kernel == "linear", best.score - favoured.score
            return replace(favoured, score=best.score, is_line_best=is_line_best, forgone=forgone)
        candidate.beaten.update(c.spectrum.prior for c in choices if c.score < best.score - TUNING.beaten)
        return best
