"""The terms under trial, and the choice of each one's kernel and variance from its partial residual."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from dmmi._types import Floats
from dmmi.additive._axes import SampleAxes
from dmmi.additive._charges import Charges
from dmmi.additive._estimate import Component, Estimate
from dmmi.additive._evidence import Choice, Option, RatioPrior, Spectrum
from dmmi.additive._gram import CellGram
from dmmi.additive._joint import Point
from dmmi.additive._priors import Candidate
from dmmi.additive._screening import Probes
from dmmi.additive._settings import Features, Settings
from dmmi.additive.tuning import TUNING
from dmmi.losses import Loss
from dmmi.runtime import Runtime
from dmmi.terms import Layout

_LARGEST_VARIANCE = 1e4  # of a term on a log or logit scale


@dataclass(eq=False)
class Block:
    """A candidate term and its present fit. Arrays are (outputs, cells)."""

    candidate: Candidate
    layout: Layout
    values: Floats
    is_kept: bool
    choice: Choice | None = None
    component: Component | None = None
    """Both are None while the term is not in the model."""
    gram: CellGram | None = None
    """Under the present weights. None until the block is prepared."""
    spectra: dict[Option, Spectrum] = field(default_factory=dict)
    """The options that have been diagonalised with `gram`."""
    beaten: set[Option] = field(default_factory=set)
    """Options that have lost so clearly that they are not tried again."""

    @property
    def features(self) -> Features:
        return self.candidate.features

    @property
    def cells(self) -> CellGram:
        assert self.gram is not None
        return self.gram

    @property
    def options(self) -> list[Option]:
        return [option for option in self.candidate.options if option not in self.beaten]

    @property
    def is_prepared(self) -> bool:
        return self.gram is not None and all(option in self.spectra for option in self.options)

    def spectrum(self, option: Option) -> Spectrum:
        if option not in self.spectra:
            self.spectra[option] = Spectrum(option, self.cells)
        return self.spectra[option]

    def diagonalise(self) -> None:
        for option in self.options:
            self.spectrum(option)

    def forget_weights(self) -> None:
        self.gram, self.spectra = None, {}

    def partial_sums(self, residual_sums: Floats) -> Floats:
        """The sums of the residual as it would be without this term."""
        return residual_sums + self.cells.times(self.values) if self.values.any() else residual_sums


class Blocks(ABC):
    """What the search works on. A subclass holds the rows, and moves the terms to fit them."""

    def __init__(
        self, axes: SampleAxes, settings: Settings, runtime: Runtime, loss: Loss, intercept: Floats
    ) -> None:
        self.axes, self.settings, self.runtime = axes, settings, runtime
        self.loss, self.intercept, self.dispersion = loss, intercept, 1.0
        self.blocks: dict[Features, Block] = {}
        self.discounts = np.ones(len(axes.features))
        """For each feature, how many rows count as one."""

    @abstractmethod
    def prepare(self, blocks: Iterable[Block]) -> None:
        """Diagonalise these blocks, and make their sums ready."""

    @abstractmethod
    def residual_sums(self, block: Block) -> Floats:
        """The weighted residual, summed on the block's cells."""

    @abstractmethod
    def square_sums(self, block: Block) -> Floats:
        """The same for its square."""

    @abstractmethod
    def screening_sums(self, leaders: Probes, partners: Probes) -> Floats: ...

    def set_values(self, block: Block, values: Floats) -> None:
        block.values = values

    def sharpen(self, block: Block, steps: Iterable[int]) -> Floats:
        """Knots that would put a curve's steps, which follow these knots, where the rows show them."""
        return np.empty(0)

    @property
    def active(self) -> list[Block]:
        return [block for block in self.blocks.values() if block.choice is not None]

    @property
    def dof(self) -> float:
        return 1 + sum(block.choice.dof for block in self.blocks.values() if block.choice is not None)

    @property
    def estimate(self) -> Estimate:
        components = tuple(block.component for block in self.blocks.values() if block.component is not None)
        return Estimate(self.loss, self.intercept.copy(), components, self.dispersion)

    def discount(self, features: Features) -> float:
        """A product of features is no more alike from row to row than the least alike of them."""
        return min(float(self.discounts[feature]) for feature in features)

    def add(self, candidate: Candidate) -> Block:
        """A block for the candidate. It replaces any that the term has, and starts from that one's values."""
        layout, features = self.axes.layout([candidate.axes]), candidate.features
        is_kept = features in self.settings.keep or features == self.settings.random
        block = Block(candidate, layout, np.zeros((len(self.intercept), layout.starts[-1])), is_kept)
        if (old := self.blocks.get(features)) is not None:
            block.choice, block.component = old.choice, old.component
            if old.candidate.axes == candidate.axes:
                block.values, block.gram, block.spectra = old.values, old.gram, old.spectra
            else:
                self.set_values(block, self._moved(old, candidate))
                self.set_values(old, np.zeros_like(old.values))
        self.blocks[features] = block
        return block

    def _moved(self, old: Block, candidate: Candidate) -> Floats:
        """A block's values on another candidate's axes."""
        slots = []
        for before, after in zip(old.candidate.axes, candidate.axes, strict=True):
            axis, knots = self.axes.marginals[before].axis, self.axes.marginals[after].axis.knots
            inside = (
                axis.places(knots) if axis.discrete else np.interp(knots, axis.knots, range(axis.missing))
            )
            slots.append(np.append(inside, [axis.missing, axis.unseen]))
        places = np.array([grid.ravel() for grid in np.meshgrid(*slots, indexing="ij")])
        layout = Layout([range(len(slots))], old.layout.shapes[0])
        return np.array([layout.total(places, values) for values in old.values])

    def remove(self, block: Block) -> None:
        self.set_values(block, np.zeros_like(block.values))
        del self.blocks[block.features]

    def adopt(self, point: Point) -> None:
        """Go on from a joint fit of the same terms, or of fewer."""
        estimate = point.estimate
        fitted = {component.features: component for component in estimate.components}
        for features, block in self.blocks.items():
            block.component = fitted.get(features)
            block.values = np.zeros_like(block.values) if block.component is None else block.component.values
            block.choice = block.choice if features in fitted else None
        self.intercept, self.dispersion = estimate.intercept.copy(), estimate.dispersion

    def set_choice(self, block: Block, choice: Choice | None, share: float = 1.0) -> None:
        """Put the block in the model, with this share of the choice's coefficients, or take it out."""
        block.choice, block.component = choice, None
        if choice is not None:
            option, discount = choice.spectrum.option, self.discount(block.features)
            coef = share * choice.coef
            block.component = Component(
                option.basis, choice.ratio, coef, option.charge, block.is_kept, discount
            )

    def charges(self) -> Charges:
        return Charges([block.features for block in self.active], self.settings)

    def ratio_priors(self) -> dict[int, RatioPrior]:
        """By order. That of order 0 is for kept terms, and pulls nowhere."""
        highest = np.inf if self.loss.link == "identity" else np.log(_LARGEST_VARIANCE / self.dispersion)
        ratios = [
            (len(b.features), b.choice.ratio) for b in self.blocks.values() if b.choice and not b.is_kept
        ]
        return {
            order: RatioPrior.pooled(
                [r for k, r in ratios if k == order],
                highest,
                np.log(
                    (0.3 if order > 1 else 1.0) * (1 if self.loss.link == "identity" else 3) / self.dispersion
                ),
            )
            for order in range(4)
        }

    def best_choice(
        self, block: Block, residual_sums: Floats, priors: dict[int, RatioPrior], every_kernel: bool = True
    ) -> Choice:
        sums, options, features = block.partial_sums(residual_sums), block.options, block.features
        if not every_kernel and block.choice is not None and block.choice.spectrum.option in options:
            options = [block.choice.spectrum.option]
        prior, dispersion = (
            priors[0 if block.is_kept else len(features)],
            self.dispersion * self.discount(features),
        )
        choices = [block.spectrum(option).choose(sums, dispersion, prior) for option in options]
        # Of equal kernels the first wins, by a margin that rounding cannot overturn.
        best = max(enumerate(choices), key=lambda pair: pair[1].score - 1e-5 * pair[0])[1]
        if len(features) > 1:
            block.beaten.update(c.spectrum.option for c in choices if c.score < best.score - TUNING.beaten)
        return best
