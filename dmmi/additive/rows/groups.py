"""Each grouping as a column of the rows: a feature that tells its groups apart, or a hidden one."""

from dataclasses import replace

import numpy as np

from dmmi._types import Floats, Ints
from dmmi.additive._settings import Settings
from dmmi.data.table import Chunk, Feature, Table


def with_groups(table: Table, sample: Chunk, settings: Settings) -> tuple[tuple[Feature, ...], Settings]:
    """The features and the settings, with a column for each grouping."""
    if sample.groups is None:
        return table.features, settings
    features, shapes, columns = list(table.features), list(settings.shapes), []
    for number, ((name, count), codes) in enumerate(zip(table.groupings, sample.groups, strict=True)):
        for (other, its_count), its_codes in zip(table.groupings[:number], sample.groups, strict=False):
            if count == its_count and _is_the_groups(True, its_codes.astype(np.float64), codes):
                raise ValueError(f"The groupings {other!r} and {name!r} have the same groups. Give only one.")
        column = _feature_of(codes, table, sample, settings)
        if column is None:
            column = len(features)
            features.append(Feature(name, "levels", 0.0, 1.0, 0.0, count - 1.0, levels=tuple(range(count))))
        shapes[column : column + 1] = ["levels"]
        columns.append(column)
    cycles = (*settings.cycles, *[None] * (len(features) - len(table.features)))
    return tuple(features), replace(settings, shapes=tuple(shapes), cycles=cycles, groupings=tuple(columns))


def _feature_of(codes: Ints, table: Table, sample: Chunk, settings: Settings) -> int | None:
    """The feature that holds these groups, if one does and the user has said nothing else of it."""
    for position, values in enumerate(sample.X.T):
        is_free = settings.shapes[position] in ("auto", "levels") and not settings.monotone[position]
        is_free &= settings.allows((position,)) and not _is_kept_alone(position, settings)
        has_levels = table.features[position].has_levels or settings.shapes[position] == "levels"
        if is_free and _is_the_groups(has_levels, values, codes):
            return position
    return None


def _is_kept_alone(position: int, settings: Settings) -> bool:
    """Keeping a grouping's interaction asks for random slopes, and keeping its levels for fixed ones."""
    is_in_surface = any(position in term for term in settings.surfaces)
    return is_in_surface or [term for term in settings.keep if position in term] == [(position,)]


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
