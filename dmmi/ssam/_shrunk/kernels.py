"""The paper's kernels and bandwidth rule, and columns of K computed from them directly."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dmmi._jit import compiled
from dmmi._records import record
from dmmi._types import Floats, Ints
from dmmi.data.table import Feature
from dmmi.ssam._lasso.basis import row_tiles
from dmmi.ssam._settings import paper_width
from dmmi.ssam._shrunk.blocks import PADDING, features_of

KERNELS = ("gaussian", "laplacian", "linear")
KernelFunction = Callable[[Floats, Floats], Any]

_TILE_CELLS = 1 << 16
# The solvers square K's entries, which must neither overflow nor vanish.
_DIGITS = 100


@record("ssam.kernel")
class Kernel:
    """A kernel on coordinates, which are `(x − origin)/width`."""

    name: str
    """One of `KERNELS`, or "callable"."""
    origin: Floats
    width: Floats
    function: KernelFunction | None = None
    """A callable kernel. It is None in what is stored."""

    @staticmethod
    def of(
        kernel: str | KernelFunction, features: Sequence[Feature], n_rows: float, bandwidth: float
    ) -> "Kernel":
        if not isinstance(kernel, str) or kernel == "linear":
            name = kernel if isinstance(kernel, str) else "callable"
            return Kernel(name, np.zeros(len(features)), np.ones(len(features))).using(kernel)
        # A constant feature has an infinite width: its kernel is 1 everywhere.
        sd = np.array([feature.sd or np.inf for feature in features])
        origin = np.array([feature.mean for feature in features])
        return Kernel(kernel, origin, sd * paper_width(bandwidth, n_rows))

    def using(self, kernel: Any) -> "Kernel":
        """With the estimator's `kernel` as its function, if that is callable, and else with none."""
        return replace(self, function=kernel if callable(kernel) else None)

    @property
    def form(self) -> str | KernelFunction:
        return self.function or self.name

    def coordinates(self, X: Floats, features: Any = slice(None)) -> Floats:
        """(features, rows), given those features' columns."""
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(((X - self.origin[features]) / self.width[features]).T)


def check_linear_range(features: Sequence[Feature], blocks: Ints) -> None:
    """The linear kernel multiplies a block's features in their own units."""
    sizes = np.array([max(-feature.low, feature.high) for feature in features])
    with np.errstate(divide="ignore"):
        digits = np.log10(sizes[blocks]).sum(axis=1, where=blocks != PADDING)
    if np.isfinite(digits.max()) and abs(digits.max()) > _DIGITS:
        labels = [features[feature].label for feature in features_of(blocks[digits.argmax()])]
        raise ValueError(
            f'kernel="linear" reaches about 1e{digits.max():.0f} on the features {labels}, outside the '
            f"range from 1e-{_DIGITS} to 1e{_DIGITS}. Rescale X."
        )


@compiled
def _before_exp(
    coordinates: Floats, members: Ints, centres: Floats, start: int, power: int, result: Floats
) -> None:
    """Exponents of the Gaussian (`power` 2) or Laplacian (1) kernel, or values of the linear one (0)."""
    stop = start + result.shape[1]
    for column in range(len(members)):
        out = result[column]
        out[:] = 0.0 if power else 1.0
        for member in range(members.shape[1]):
            if members[column, member] == PADDING:
                break
            x = coordinates[members[column, member], start:stop]
            centre = centres[column, member]
            if power == 2:
                for i in range(len(x)):
                    out[i] -= 0.5 * (x[i] - centre) ** 2
            elif power == 1:
                for i in range(len(x)):
                    out[i] -= abs(x[i] - centre)
            else:
                for i in range(len(x)):
                    out[i] *= x[i]


@dataclass(frozen=True)
class KernelColumns:
    """Columns of K, each given by its block and its centre's coordinates."""

    kernel: str | KernelFunction
    members: Ints
    centres: Floats

    @property
    def typical(self) -> Floats:
        if self.kernel == "linear":
            return np.where(self.members == PADDING, 1.0, self.centres).prod(axis=1)
        return np.zeros(len(self.members))

    def __len__(self) -> int:
        return len(self.members)

    def fill(self, coordinates: Floats, start: int, out: Floats) -> None:
        if not isinstance(self.kernel, str):
            self._call(self.kernel, coordinates[:, start : start + out.shape[1]], out)
            return
        power = {"gaussian": 2, "laplacian": 1, "linear": 0}[self.kernel]
        _before_exp(coordinates, self.members, self.centres, start, power, out)
        if power:
            np.exp(out, out=out)

    def _call(self, function: KernelFunction, coordinates: Floats, out: Floats) -> None:
        blocks, which = np.unique(self.members, axis=0, return_inverse=True)
        for number, block in enumerate(blocks):
            here = which.ravel() == number
            features = features_of(block)
            U, V = np.ascontiguousarray(coordinates[features].T), self.centres[here, : len(features)]
            tile = np.asarray(function(U, V), dtype=np.float64)
            if tile.shape != (len(U), len(V)):
                raise ValueError(
                    f"kernel(U, V) must return a matrix of shape (len(U), len(V)), here {(len(U), len(V))}; "
                    f"got shape {tile.shape}."
                )
            if not np.abs(tile).max(initial=0) <= 10.0**_DIGITS:
                raise ValueError(f"kernel(U, V) returned NaN, inf or a value beyond 1e{_DIGITS}.")
            out[here] = tile.T

    def combine(self, coordinates: Floats, coef: Floats) -> Floats:
        """The columns' weighted sum on every row."""
        total = np.zeros(coordinates.shape[1])
        room = np.empty(_TILE_CELLS)
        for first in range(0, len(coef), 256):
            some = slice(first, first + 256)
            part = KernelColumns(self.kernel, self.members[some], self.centres[some])
            for rows, values in row_tiles(part, coordinates, room):
                total[rows] += coef[some] @ values
        return total
