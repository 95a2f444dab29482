"""What a report needs of a model. X is encoded as in `Chunk.X`: user's units, level codes, NaN."""

from collections.abc import Sequence
from typing import Protocol

from dmmi._types import Floats, Ints


class AdditiveModel(Protocol):
    """An intercept plus terms, each a function of a few features."""

    @property
    def intercept(self) -> float: ...

    @property
    def terms(self) -> Sequence[tuple[int, ...]]:
        """Each term's features by position, strongest term first."""

    @property
    def term_importances(self) -> Floats: ...

    def term_values(self, term: int, values: Floats) -> Floats:
        """The term at `values`, of shape (rows, the term's features)."""

    def jagged_values(self, feature: int) -> Floats:
        """The corners of terms that go up and down too often for an even grid to show. Mostly none."""

    def predict_terms(self, X: Floats) -> Floats: ...


class IndexModel(Protocol):
    """`link(indices(X))`, where `indices(X)` is the calibrated features times `coef.T`."""

    @property
    def coef(self) -> Floats:
        """(indices, features), nonnegative."""

    @property
    def directions(self) -> Ints:
        """A feature's +1 or −1; 0 where it is unconstrained."""

    @property
    def index_range(self) -> Floats:
        """(indices, 2): where the training rows' indices lie."""

    def calibrated(self, feature: int, values: Floats) -> Floats:
        """One feature's values as they enter the indices."""

    def indices(self, X: Floats) -> Floats: ...

    def link(self, indices: Floats) -> Floats: ...


def is_additive(model: object) -> bool:
    """Whether the model is an `AdditiveModel`. Any other is an `IndexModel`."""
    return hasattr(model, "terms")
