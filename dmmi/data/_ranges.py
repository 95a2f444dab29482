"""Finding new rows that lie too far outside the training range to be trusted.

`benchmarks/shared/false_alarms.py` counts how often this rule fires on clean tables.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from dmmi._precision import without_special
from dmmi._types import Floats
from dmmi.data._level_ranges import NumberLevels
from dmmi.data._schema import Schema

# A value is outside the range once it is past it by this share of its width.
_SLACK = 0.01
# One such value is enough past this many widths. The margin grows with the cube of the edge's distance
# from the mean, in units of a normal sample's three standard deviations, since a long tail goes on.
_LEAST_MARGIN = 0.2
_NORMAL_EDGE = 3.0
# It doubles at this many training rows, since few rows show little of a tail.
_FEW_ROWS = 100
# Otherwise it takes this share of the rows, and many times the number that chance would put there.
_MANY_SHARE, _MANY_ROWS, _TIMES_CHANCE = 0.1, 5, 5


@dataclass(frozen=True)
class Ranges:
    """The bounds past which new rows are worth a warning. Each is (2, features): the low, then the high."""

    near: Floats
    far: Floats
    chance: float
    """The share of rows, drawn as the training rows were, that falls outside a feature's range."""
    levels: Mapping[int, NumberLevels]
    """The numbers that the model takes as levels. They have no range: any other value is unseen."""
    special: Mapping[int, tuple[float, ...]]
    """Each feature's special values, which may lie anywhere."""

    @staticmethod
    def of(
        schema: Schema,
        watched: Iterable[int],
        n_rows: int | None,
        discrete: Mapping[int, Floats] | None = None,
    ) -> "Ranges":
        """For the `watched` features, of a model that was trained on `n_rows`, if that is known.

        `discrete` has the knots of the features that the model does not interpolate.
        """
        levels = number_levels(schema, discrete or {})
        n_rows = n_rows or _FEW_ROWS
        near = np.repeat([[-np.inf], [np.inf]], len(schema.features), axis=1)
        far = near.copy()
        for j in watched:
            feature = schema.features[j]
            if feature.sd > 0 and not feature.has_levels and j not in levels:
                edges = np.array([feature.low, feature.high])
                outward = np.array([-1, 1]) * (feature.high - feature.low)
                with np.errstate(over="ignore"):
                    tails = np.abs(feature.standardise(edges) / _NORMAL_EDGE) ** 3
                    far[:, j] = edges + outward * np.maximum(tails, _LEAST_MARGIN) * (1 + _FEW_ROWS / n_rows)
                near[:, j] = edges + outward * _SLACK
        special = {j: feature.special for j, feature in enumerate(schema.features) if feature.special}
        return Ranges(near, far, 2 / (n_rows + 1), levels, special)

    def breaches(self, X: Floats) -> dict[int, float]:
        """An extreme value of each feature in which many rows lie outside the range, or one lies far."""
        X = X.copy() if self.special else X
        for j, special in self.special.items():
            X[:, j] = without_special(X[:, j], special)
        low, high = _extreme(np.fmin, X), _extreme(np.fmax, X)
        many = max(_MANY_SHARE * len(X), _MANY_ROWS + _TIMES_CHANCE * self.chance * len(X))
        found = {}
        for j in np.flatnonzero((low < self.near[0]) | (high > self.near[1])).tolist():
            bottom, top = self.near[:, j]
            values = X[:, j]
            is_far = low[j] < self.far[0, j] or high[j] > self.far[1, j]
            if is_far or np.count_nonzero((values < bottom) | (values > top)) >= many:
                found[j] = float(low[j] if bottom - low[j] > high[j] - top else high[j])
        return found


def number_levels(schema: Schema, discrete: Mapping[int, Floats]) -> dict[int, NumberLevels]:
    """Of the features with `discrete` knots, those whose column is not one of levels."""
    return {
        j: NumberLevels.of(discrete[j], feature.kind)
        for j, feature in enumerate(schema.features)
        if j in discrete and not feature.has_levels
    }


def _extreme(function: np.ufunc, X: Floats) -> Floats:
    """`function` reduced over the rows. NumPy is slow along short rows, so 64 are laid end to end."""
    whole = len(X) // 64 * 64
    if whole:
        folded = function.reduce(X[:whole].reshape(-1, 64 * X.shape[1])).reshape(64, -1)
        X = np.vstack([folded, X[whole:]])
    return function.reduce(X)
