"""The training rows that stand for the default model's centres."""

from functools import cache

import numpy as np

from dmmi._types import Floats, Ints
from dmmi.data.table import Chunk
from dmmi.ssam._anova.fold import Fold, StageFit
from dmmi.terms import Axis


def nearest_rows(sample: Chunk, fold: Fold, fit: StageFit) -> Ints:
    """The position of the row nearest to each nonzero column's centre. A line has no centre."""

    @cache
    def places(axis: Axis) -> Floats:
        return axis.places(sample.X[:, axis.feature])

    def distance(axis: Axis, centre: float) -> Floats:
        return 1.0 * (places(axis) != centre) if axis.discrete else ((places(axis) - centre) / axis.size) ** 2

    rows = []
    columns = fit.solution.columns
    for block, index in zip(columns.block, columns.index, strict=True):
        axes = fold.knots.axes(fit.plan.terms[block])
        centres = [fold.atoms(side, fit.plan.codes).centre for side in axes]
        atoms = np.unravel_index(index, [len(centre) for centre in centres])
        distances = [
            distance(side.axis, centre[atom])
            for side, centre, atom in zip(axes, centres, atoms, strict=True)
            if not np.isnan(centre[atom])
        ]
        if distances:
            rows.append(np.argmin(sum(distances)))
    return np.unique(sample.position[rows]).astype(np.int64)
