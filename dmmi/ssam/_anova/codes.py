"""Finding numbers that are codes, such as a subject's: their effect jumps from each value to the next."""

from collections.abc import Callable, Sequence

import numpy as np

from dmmi._types import Floats, Ints
from dmmi.runtime import Rows
from dmmi.ssam._anova.tables import Grid
from dmmi.ssam._lasso.basis import Piece

_STANDARD_ERRORS = 4.0
# Effects in a random order have a share of 1, and a smooth curve one near 0.
_LEAST_SHARE = 0.3
# A few large differences are not enough: a wild y makes two, and a threshold one.
_WILD = 4


def _jumps(weight: Floats, effect: Floats, noise: float) -> bool:
    """Whether neighbouring values' mean effects differ by more than a curve and this variance explain."""
    if len(weight) <= _WILD + 1:
        return False
    precision, squares = 1 / (1 / weight[1:] + 1 / weight[:-1]), (effect - effect.mean()) ** 2
    # Noise alone would make the mean of both its variance.
    neighbours = np.sort(precision * np.diff(effect) ** 2)
    shuffled = np.mean(precision * (squares[1:] + squares[:-1]))
    chance = _STANDARD_ERRORS * noise * np.sqrt(3 / len(weight))
    is_clear = neighbours.mean() - noise > max(chance, _LEAST_SHARE * (shuffled - noise))
    return bool(is_clear and neighbours[:-_WILD].mean() > noise)


def _sums(
    piece: Piece, residual: Callable[[Piece], Floats], fold: int | None, grid: Grid
) -> tuple[Floats, float]:
    values = residual(piece)
    weighted = values * piece.chunk.training_weight(fold)
    return grid.accumulate(piece, weighted), float(weighted @ values)


def find_codes(
    rows: Rows[Piece],
    residual: Callable[[Piece], Floats],
    fold: int | None,
    masses: Sequence[Floats],
    curves: dict[int, Floats],
    axes: Ints,
    weight_of_a_row: float,
) -> Ints:
    """Those of `axes`, each with a knot at every value, on which the main effect plus the residual jumps."""
    if not len(axes):
        return axes
    sizes = np.array([mass.shape[1] for mass in masses])
    grid = Grid.of(np.column_stack([axes, np.full(len(axes), -1)]), sizes)
    sums, square = rows.sum(_sums, residual, fold, grid)
    found = []
    for axis, total in zip(axes.tolist(), np.split(sums, grid.starts[1:-1]), strict=True):
        weight = masses[axis][0]
        seen = np.flatnonzero(weight[:-2])
        effect = total[seen] / weight[seen] + (curves[axis][seen] if axis in curves else 0)
        found.append(_jumps(weight[seen], effect, weight_of_a_row * square / weight.sum()))
    return axes[found]
