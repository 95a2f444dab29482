"""The groups' random intercepts. Backfitting integrates them out of each visit, and moves them with it."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from dmmi._types import Floats, Ints
from dmmi.additive._settings import Settings
from dmmi.data.table import Chunk, Feature, Table
from dmmi.terms import Layout


def with_groups(table: Table, sample: Chunk, settings: Settings) -> tuple[tuple[Feature, ...], Settings]:
    """The features and settings with a random intercept: the feature that is the groups, or a hidden one."""
    if sample.group is None:
        return table.features, settings
    for position, values in enumerate(sample.X.T):
        is_free = settings.shapes[position] in ("auto", "levels") and not settings.monotone[position]
        is_free &= (position,) not in settings.keep and settings.allows((position,))
        if is_free and _is_the_groups(
            table.features[position].has_levels or settings.shapes[position] == "levels", values, sample.group
        ):
            shapes = (*settings.shapes[:position], "levels", *settings.shapes[position + 1 :])
            return table.features, replace(settings, shapes=shapes, random=(position,))
    hidden = Feature(
        "groups", "levels", 0.0, 1.0, 0.0, table.n_groups - 1.0, levels=tuple(range(table.n_groups))
    )
    more = {"shapes": (*settings.shapes, "levels"), "cycles": (*settings.cycles, None)}
    return (*table.features, hidden), replace(settings, **more, random=(len(table.features),))  # type: ignore[arg-type]


def _is_the_groups(has_levels: bool, values: Floats, group: Ints) -> bool:
    """Whether the feature tells the groups apart and no more. A number must also count up as they do."""
    of_group = np.full(group.max() + 1, np.nan)
    of_group[group] = values
    if not np.array_equal(of_group[group], values):
        return False
    labels = of_group[~np.isnan(of_group)]
    if has_levels:
        return len(np.unique(labels)) == len(labels)
    return bool(np.all(np.diff(labels) > 0) and np.all(labels % 1 == 0) and len(labels) < len(group))


class RandomIntercepts:
    """Of the variance `ratio`, under the working weights, which are (outputs, rows)."""

    def __init__(self, places: Floats, size: int, weight: Floats, ratio: float) -> None:
        self._group, self._weight, self.ratio = places.astype(np.intp), weight, ratio
        self._variances = 1 / (np.array([np.bincount(self._group, own, size) for own in weight]) + 1 / ratio)

    def absorbed(self, layout: Layout, places: Floats) -> list[csr_array]:
        """For each output a matrix C, where CᵀC is the part of a term's Gram matrix that they take over."""
        interpolation, entries = (
            _interpolation_matrix(layout, places),
            (self._group, np.arange(len(self._group))),
        )
        return [
            csr_array((weight * np.sqrt(own)[self._group], entries), (len(own), len(weight))) @ interpolation
            for weight, own in zip(self._weight, self._variances, strict=True)
        ]

    def follow(self, values: Floats, output: int, moved: Floats) -> Floats:
        """The intercepts' values after another term has `moved` the weighted fit. Their own move joins it."""
        change = -self._variances[output] * np.bincount(self._group, moved, values.shape[1])
        moved += self._weight[output] * change[self._group]
        values = values.copy()
        values[output] += change
        return values


def _interpolation_matrix(layout: Layout, places: Floats) -> csr_array:
    """(rows, cells), for a layout of one term."""
    n_rows = places.shape[1]
    cells, shares = np.zeros((n_rows, 1), np.intp), np.ones((n_rows, 1))
    for axis, size in zip(layout.terms[0], layout.shapes[0], strict=True):
        knot = np.minimum(places[axis].astype(np.intp), size - 2)[:, None]
        share = places[axis][:, None] - knot
        cells = np.hstack([cells * size + knot, cells * size + knot + 1])
        shares = np.hstack([shares * (1 - share), shares * share])
    starts = np.arange(n_rows + 1) * cells.shape[1]
    return csr_array((shares.ravel(), cells.ravel(), starts), shape=(n_rows, layout.starts[-1]))
