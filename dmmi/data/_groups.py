"""The argument `groups`, which may hold several groupings."""

from collections.abc import Iterable
from typing import Any

from dmmi.data._containers import column_names, is_a, select_columns
from dmmi.data._labels import listing, plain

MAX_GROUPINGS = 12


def groupings_of(groups: Any) -> dict[Any, Any]:
    """By name: each grouping's labels, or the name of the column that holds them."""
    if groups is None:
        return {}
    if _are_names(groups):
        return {name: name for name in groups}
    if is_a(groups, "xarray", "Dataset"):
        names, columns = list(groups.data_vars), list(groups.data_vars.values())
    elif getattr(groups, "ndim", 2) == 2 and (labels := column_names(groups)) is not None:
        names, columns = labels, [select_columns(groups, [place]) for place in range(len(labels))]
    elif getattr(groups, "ndim", 1) == 2 and not hasattr(groups, "dims") and groups.shape[1] > 1:
        raise ValueError(
            "groups must be one label a row. For several groupings, give their names or a frame."
        )
    else:
        return {_name_of(groups): groups}
    if not 0 < len(set(names)) == len(names) <= MAX_GROUPINGS:
        raise ValueError(
            f"groups must have 1 to {MAX_GROUPINGS} columns with distinct names; got {listing(names)}."
        )
    return dict(zip(names, columns, strict=True))


def roles_of(names: Iterable[Any]) -> list[str]:
    """What messages call each grouping."""
    names = list(names)
    return ["groups"] if len(names) == 1 else [f"groups[{name!r}]" for name in names]


def _are_names(groups: Any) -> bool:
    """A list of labels has one for each row, and repeats some."""
    is_short = isinstance(groups, list | tuple) and 0 < len(groups) <= MAX_GROUPINGS
    return is_short and all(isinstance(name, str) for name in groups) and len(set(groups)) == len(groups)


def _name_of(groups: Any) -> Any:
    if isinstance(groups, str):
        return groups
    name = None if is_a(groups, "dask.array", "Array") else getattr(groups, "name", None)
    return "groups" if name is None or name == "" else plain(name)
