"""A term under trial."""

from dataclasses import dataclass, field

from dmmi._types import Floats
from dmmi.additive._settings import Features
from dmmi.additive.joint.estimate import Component
from dmmi.additive.prior.catalogue import Offer, Prior
from dmmi.additive.prior.kernels import LINEAR
from dmmi.additive.search.gram import CellGram
from dmmi.additive.search.spectrum import Spectrum
from dmmi.terms import Layout


@dataclass(eq=False)
class Candidate:
    """A term that the search is trying, with the priors on offer and its present fit."""

    offer: Offer
    layout: Layout
    values: Floats
    """(outputs, cells)."""
    prior: Prior | None = None
    component: Component | None = None
    """The prior that it last chose, and its fit while it is in the model."""
    is_line_best: bool = False
    """Whether a line had the most evidence, even if a curve was chosen."""
    gram: CellGram | None = None
    """Under the present weights. None until the candidate is prepared."""
    spectra: dict[Prior, Spectrum] = field(default_factory=dict)
    """The priors that have been diagonalised with `gram`."""
    dilution: float = 1.0
    """As for a `Component`."""
    checked: Prior | None = None
    """The prior with which the term was last checked for overfitting."""
    beaten: set[Prior] = field(default_factory=set)
    """Priors that have lost so clearly that they are not tried again."""

    @property
    def features(self) -> Features:
        return self.offer.features

    @property
    def is_main(self) -> bool:
        return len(self.features) == 1

    @property
    def is_major(self) -> bool:
        """Whether it is in the model, and not as a minor term."""
        return self.component is not None and self.component.role != "minor"

    @property
    def may_bend(self) -> bool:
        """Whether this is a main effect that chooses between a line and curves."""
        return self.is_main and len(self.offer.priors) > 1 and self.offer.priors[0].kernel is LINEAR

    @property
    def cells(self) -> CellGram:
        assert self.gram is not None
        return self.gram

    @property
    def priors(self) -> list[Prior]:
        return [prior for prior in self.offer.priors if prior not in self.beaten]

    def spectrum(self, prior: Prior) -> Spectrum:
        if prior not in self.spectra:
            self.spectra[prior] = Spectrum(prior, self.cells)
        return self.spectra[prior]

    def forget_weights(self) -> None:
        self.gram = None
        self.spectra = {}

    def partial_sums(self, residual_sums: Floats) -> Floats:
        """The sums of the residual as it would be without this term."""
        return residual_sums + self.cells.times(self.values) if self.values.any() else residual_sums
