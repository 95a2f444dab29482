"""What the search works on, and its policy: how a candidate chooses its prior, and whether it stays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from scipy.special import softmax

from dmmi._types import Floats
from dmmi.additive._settings import Features
from dmmi.additive.joint.estimate import Component, Estimate
from dmmi.additive.joint.passes import Linearised
from dmmi.additive.joint.variances import ratio_prior
from dmmi.additive.prior.axes import SampleAxes
from dmmi.additive.prior.catalogue import Catalogue, Offer, Prior
from dmmi.additive.prior.charges import Charges, discount_charge
from dmmi.additive.prior.kernels import GENTLE, LINEAR, SMOOTH
from dmmi.additive.rows.problem import Problem
from dmmi.additive.search.candidate import Candidate
from dmmi.additive.search.dependence import Dependence
from dmmi.additive.search.gram import CellGram
from dmmi.additive.search.screening import Probes
from dmmi.additive.tuning import TUNING
from dmmi.runtime import Rows
from dmmi.terms import Layout

_EVEN_ODDS = 4  # imagined lines and curves, so that a few terms decide little


@dataclass(frozen=True)
class Expectations:
    """What the model's terms so far suggest of any one."""

    charges: Charges
    curve_charge: float
    """The log odds against a curve, where most main effects are lines."""


class Search(ABC):
    """The candidates and their present fits. A subclass holds the rows, and moves the terms to fit them."""

    def __init__(self, problem: Problem) -> None:
        sample = problem.sample
        self.settings = problem.settings
        self.runtime = problem.table.rows.runtime.local
        self.axes = SampleAxes(problem)
        self.catalogue = Catalogue(self.axes, self.settings)
        self.loss = self.settings.loss
        self.intercept = self.loss.start(sample.y, sample.weight, sample.offset)
        self.dispersion = 1.0
        self.weight = np.zeros((len(self.intercept), len(sample.y)))
        """The sample's working weights."""
        self.n_rows = sample.repeats.sum()
        self.candidates: dict[Features, Candidate] = {}
        self.banned: set[Features] = set()
        """The terms that were found only to fit noise."""
        self.omissions: dict[Features, float] = {}
        """For each term that was tried, what it adds to `Estimate.omitted` while it is out of the model."""
        self.dependence: Dependence | None = None
        if self.settings.groupings or sample.test.shape[1]:
            self.dependence = Dependence(self.catalogue, self.settings.groupings)
        self.traits: set[int] = set().union(*self.dependence.traits.values()) if self.dependence else set()
        self.discounts: dict[Features, float] = {}
        """For each term that has been measured, how many rows count as one."""

    @abstractmethod
    def total(self, function: Callable[..., Any], *args: Any) -> Any:
        """The sum of a function of `Scored` rows."""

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
    def screening_sums(self, leaders: Probes, partners: Probes) -> Floats:
        """As the function of this name, over all rows."""

    @abstractmethod
    def scatters(self, changes: Sequence[tuple[Candidate, Floats]]) -> list[CellGram]:
        """Each candidate's Gram matrix under the squared residuals, were it to lose these values."""

    def diagonalise(self, candidates: Iterable[Candidate]) -> None:
        """The priors that have no spectrum yet. The largest go first, so that the threads end together."""
        calls = [(c.spectrum, prior) for c in candidates for prior in c.priors if prior not in c.spectra]
        self.runtime.run(sorted(calls, key=lambda call: -len(call[1].basis)))

    def set_values(self, candidate: Candidate, values: Floats) -> None:
        candidate.values = values

    def sharpen(self, candidate: Candidate, steps: Iterable[int]) -> Floats:
        """Knots that would put a curve's steps, which follow these knots, where the rows show them."""
        return np.empty(0)

    @property
    def everything(self) -> list[Candidate]:
        return list(self.candidates.values())

    @property
    def active(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates.values() if candidate.component]

    @property
    def components(self) -> dict[Features, Component]:
        return {
            term: candidate.component for term, candidate in self.candidates.items() if candidate.component
        }

    @property
    def dof(self) -> float:
        return 1 + sum(component.dof for component in self.components.values())

    @property
    def estimate(self) -> Estimate:
        """With every main effect that is not in the model as a minor term, for the joint fit to judge."""
        components = self.components
        omitted = sum(size for term, size in self.omissions.items() if term not in components)
        idle = [c for c in self.everything if c.is_main and not c.component]
        # Each needs a joint function for each output, or its evidence would ignore the others.
        has_room = len(idle) * len(self.intercept) < TUNING.joint_functions[1]
        # They come all together or not at all: a few of them would keep a variance that is meant for many.
        if has_room and len(components) + len(idle) <= (self.settings.max_terms or np.inf):
            components |= {c.features: fit for c in idle if (fit := self._as_minor(c)).may_be_minor}
        # The constant shares any noise of a series, though a curve in time may have hidden that.
        is_series = bool(self.axes.sample.test.shape[1])
        alike = (c.discount for c in self.components.values() if is_series or c.role == "random")
        discount = max([self.discounts.get((), 1.0) if is_series else 1.0, *alike])
        fits = tuple(components.values())
        return Estimate(self.loss, self.intercept.copy(), fits, self.dispersion, omitted, discount)

    def conclude(self) -> Estimate:
        """The estimate, in which each curve knows how far the kernels that it did not take would move it."""
        curves = [c for c in self.active if c.may_bend and self.components[c.features].role != "minor"]
        self.prepare(curves)
        for curve in curves:
            assert curve.component
            fits = self._fits(curve, self.residual_sums(curve), curve.priors)
            # Roughness is charged as much to keep curves readable as because it is unlikely.
            refunds = [prior.kernel.charge / 2 for prior in curve.priors]
            chances = softmax(np.add([fit.evidence for fit in fits], refunds))
            chosen = fits[curve.priors.index(curve.prior)] if curve.prior in curve.priors else curve.component
            changes = [curve.cells.centred(fit.values - chosen.values) for fit in fits]
            distances = np.array([np.vdot(change, curve.cells.times(change)) for change in changes])
            freedoms = np.array([max(fit.dof - chosen.dof, 0.0) for fit in fits]) * chosen.discount
            doubt = float(chances @ (distances / self.dispersion + freedoms))
            curve.component = replace(curve.component, kernel_doubt=doubt * curve.dilution)
        return self.estimate

    def _fits(self, candidate: Candidate, residual_sums: Floats, priors: Sequence[Prior]) -> list[Component]:
        sums = candidate.partial_sums(residual_sums)
        ratios = ratio_prior(self.loss, self.dispersion, len(candidate.features), candidate.component)
        dispersion = self.dispersion * self.discount(candidate.features)
        return [candidate.spectrum(prior).fit(sums, dispersion, ratios) for prior in priors]

    def _as_minor(self, candidate: Candidate) -> Component:
        """Its kernel is not chosen, since that would flatter the evidence of all together."""
        priors = candidate.offer.priors
        basis = next((prior for prior in priors if prior.kernel in (GENTLE, SMOOTH)), priors[0]).basis
        discount = self.discount(candidate.features)
        coef = np.zeros((len(self.intercept), len(basis)))
        # Small enough that all together leave the dispersion as it is.
        ratio = 1 / max(self.n_rows, 20 * len(self.candidates))
        return Component(
            basis, ratio, coef, "minor", discount=discount, dof=1.0, evidence=0.0, dilution=candidate.dilution
        )

    def admit(self, candidate: Candidate, fit: Component, charges: Charges, slack: float = 0.0) -> None:
        """Put this fit in the model if it pays its charge. If not, only a minor term stays, as it was."""
        term = candidate.features
        margin = -np.inf if term in self.banned else charges.margin(term, fit.evidence)
        self.omissions[term] = fit.omission(margin)
        if margin > -slack:
            candidate.component = fit
        elif candidate.is_major:
            candidate.component = None

    def ban(self, candidate: Candidate) -> None:
        self.banned.add(candidate.features)
        self.omissions.pop(candidate.features, None)
        self.set_values(candidate, np.zeros_like(candidate.values))
        candidate.component = None

    def measure_discounts(self) -> None:
        """Those that are not known yet. The groups' intercepts answer for themselves."""
        if self.dependence is None:
            return
        wanted = dict.fromkeys([(), *((position,) for position in self.axes.varying), *self.candidates])
        terms = [t for t in wanted if t not in self.discounts and set(t).isdisjoint(self.settings.groupings)]
        ratios = {term[0]: c.ratio for term, c in self.components.items() if c.role == "random"}
        if terms:
            fitted = self.dof / (self.n_rows * len(self.intercept))
            self.discounts |= self.dependence.discounts(
                terms, self.total, self.weight.mean(axis=0), ratios, fitted, self.dispersion
            )

    def discount(self, features: Features) -> float:
        """A product is no freer than the freest of its features, or it could fit their shared noise."""
        if self.settings.role(features) == "random":
            return self._unit_of_noise(features[0])
        mains = [self._discount_of(feature) for feature in features]
        least = max(mains) if features in self.settings.surfaces else min(mains)
        return max(self.discounts.get(features, 1.0), least)

    def _discount_of(self, feature: int) -> float:
        blind = self.dependence.blind if self.dependence else {}
        units = [self._unit_of_noise(column) for column, traits in blind.items() if feature in traits]
        return max([self.discounts.get((feature,), 1.0), *units])

    def _unit_of_noise(self, column: int) -> float:
        """Where rows share noise within a group too, the intercepts must be weighed against that noise.

        Otherwise a trait that drifts within groups, as time does in a year, would rest on its drift. The
        features that vary within groups must confirm it, since a trait's own reading follows this number.
        Where the groups are too few for such a reading, they decide alone.
        """
        assert self.dependence
        sides = [set(self.axes.varying) - self.traits]
        if not self.dependence.blind[column]:
            sides.append(self.dependence.traits[column])
        return min(max((self.discounts.get((j,), 1.0) for j in side), default=1.0) for side in sides)

    def _doubt(self, features: Features) -> float:
        return discount_charge(np.inf if self.traits.issuperset(features) else self.discount(features))

    def add(self, offer: Offer) -> Candidate:
        """A candidate with this offer. It replaces any that the term has, and starts from that one's fit."""
        layout = self.axes.layout([offer.axes])
        new = Candidate(offer, layout, np.zeros((len(self.intercept), layout.starts[-1])))
        old = self.candidates.get(offer.features)
        if old is not None and old.offer.axes == offer.axes:
            new = replace(old, offer=offer, beaten=set())
        elif old is not None:
            new = replace(new, prior=old.prior, component=old.component, is_line_best=old.is_line_best)
            self.set_values(new, self._moved(old, offer))
            self.set_values(old, np.zeros_like(old.values))
        self.candidates[offer.features] = new
        return new

    def _moved(self, old: Candidate, offer: Offer) -> Floats:
        """A candidate's values on another offer's axes."""
        slots = []
        for before, after in zip(old.offer.axes, offer.axes, strict=True):
            axis = self.axes.marginals[before].axis
            knots = self.axes.marginals[after].axis.knots
            inside = (
                axis.places(knots) if axis.discrete else np.interp(knots, axis.knots, range(axis.missing))
            )
            slots.append(np.r_[inside, axis.missing : axis.size])
        places = np.array([grid.ravel() for grid in np.meshgrid(*slots, indexing="ij")])
        layout = Layout([range(len(slots))], old.layout.shapes[0])
        return np.array([layout.total(places, values) for values in old.values])

    def drop_idle_interactions(self) -> None:
        for candidate in self.everything:
            if not (candidate.component or candidate.is_main or candidate.features in self.settings.surfaces):
                del self.candidates[candidate.features]

    def adopt(self, estimate: Estimate, rows: Rows[Linearised]) -> None:
        """Go on from a joint fit of the same terms, or of fewer."""
        fitted = {component.features: component for component in estimate.components}
        for term, candidate in self.candidates.items():
            candidate.component = fitted.get(term)
            candidate.values = fitted[term].values if term in fitted else np.zeros_like(candidate.values)
        self.intercept = estimate.intercept.copy()
        self.dispersion = estimate.dispersion

    def expectations(self) -> Expectations:
        components = self.components
        is_line = [
            self.candidates[term].is_line_best
            for term, component in components.items()
            if self.candidates[term].may_bend and component.evidence > TUNING.clear_evidence
        ]
        major = [term for term, component in components.items() if component.role != "minor"]
        odds = (is_line.count(True) + _EVEN_ODDS) / (is_line.count(False) + _EVEN_ODDS)
        return Expectations(
            Charges(major, self.settings, len(major) < len(components)), max(0.0, np.log(odds))
        )

    def choose(
        self, candidate: Candidate, residual_sums: Floats, expected: Expectations, priors: Sequence[Prior]
    ) -> tuple[Prior, Component]:
        """The candidate's best fit to what the other terms leave, under one of these priors."""
        term = candidate.features
        role = self.settings.role(term)
        discount = self.discount(term)
        doubt = self._doubt(term)
        if candidate.is_main and term[0] in self.traits:
            # A jagged curve of a trait would only take over the groups' intercepts.
            priors = [prior for prior in priors if not prior.kernel.is_jagged] or priors
        fits = self._fits(candidate, residual_sums, priors)
        # Of equal kernels the first wins, by a margin that rounding cannot overturn.
        scores = np.array([fit.evidence for fit in fits]) - doubt - 1e-5 * np.arange(len(fits))
        if candidate.may_bend:
            scores -= [expected.curve_charge * (prior.kernel is not LINEAR) for prior in priors]
        chosen = best = int(scores.argmax())
        if candidate.is_main:
            fading = np.exp(-expected.curve_charge)  # among many lines, one more is no surprise
            chosen = int(np.argmax(scores + [fading * prior.kernel.lead for prior in priors]))
            if len(priors) == len(candidate.priors):
                candidate.is_line_best = priors[best].kernel is LINEAR
        else:
            candidate.beaten.update(compress(priors, scores < scores[best] - TUNING.beaten))
        # Evidence that is given up for a smoother kernel still counts towards keeping the term.
        charge = priors[chosen].charge + doubt - (scores[best] - scores[chosen])
        return priors[chosen], replace(
            fits[chosen],
            role=role,
            discount=discount,
            evidence=scores[best],
            kernel_charge=charge,
            dilution=candidate.dilution,
        )
