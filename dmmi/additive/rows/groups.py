"""The groups as a column of the rows: a feature that tells them apart, or a hidden one."""

from dataclasses import replace

import numpy as np

from dmmi._types import Floats, Ints
from dmmi.additive._settings import Settings
from dmmi.data.table import Chunk, Feature, Table


def with_groups(table: Table, sample: Chunk, settings: Settings) -> tuple[tuple[Feature, ...], Settings]:
    """The features and the settings, with a column for the grouping."""
    if sample.group is None:
        return table.features, settings
    for position, values in enumerate(sample.X.T):
        is_free = settings.shapes[position] in ("auto", "levels") and not settings.monotone[position]
        is_free &= (position,) not in settings.keep and settings.allows((position,))
        has_levels = table.features[position].has_levels or settings.shapes[position] == "levels"
        if is_free and _is_the_groups(has_levels, values, sample.group):
            shapes = (*settings.shapes[:position], "levels", *settings.shapes[position + 1 :])
            return table.features, replace(settings, shapes=shapes, groupings=(position,))
    codes = tuple(range(table.n_groups))
    hidden = Feature("groups", "levels", 0.0, 1.0, 0.0, table.n_groups - 1.0, levels=codes)
    settings = replace(settings, shapes=(*settings.shapes, "levels"), cycles=(*settings.cycles, None))
    return (*table.features, hidden), replace(settings, groupings=(len(table.features),))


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
