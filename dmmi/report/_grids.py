"""A model's functions on labelled grids."""

import math
import uuid
from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from dmmi._types import Floats
from dmmi.data.names import distinct
from dmmi.report._charts import Shape
from dmmi.report._cycles import period_name
from dmmi.report._names import shorten
from dmmi.report._scale import Scale

if TYPE_CHECKING:
    import xarray as xr

_MAX_DIMS = 3
_MAX_CELLS = 1_000_000
_OWN_NAMES = ["feature", "feature_importance", "term", "term_importance", "intercept"]
_OWN_NAMES += ["index", "loading", "direction", "link"]
# Zarr reads a slash or a backslash in a name as a path, so these look-alikes stand in.
_NOT_PATHS = str.maketrans({"/": "∕", "\\": "∖"})
_NAME_BYTES = 70  # three of them must fit in one file name


def steps_for(n_dims: int) -> int:
    """Even steps along a number, by the most dimensions that a variable has."""
    return {1: 201, 2: 101}.get(n_dims, 21)


class Grids:
    """Variables over features' dimensions, under names that a store can hold."""

    def __init__(self, features: Sequence[str], taken: Sequence[str]) -> None:
        self.variables: dict[str, Any] = {}
        self.coords: dict[str, Any] = {}
        self.attrs: dict[str, Any] = {}
        self._taken = {*_OWN_NAMES, *taken}
        # Names that need no change go first, and so keep their spelling.
        names = sorted(features, key=lambda name: _storable(name) != name)
        self._dims = {name: self._claim(_storable(name)) for name in names}

    def to_dataset(self) -> "xr.Dataset":
        import xarray as xr

        # A copy, so that editing the result cannot change the model.
        return xr.Dataset(self.variables, self.coords, self.attrs).copy(deep=True)

    def add(self, prefix: str, shape: Shape, size: int, attrs: dict[str, str]) -> None:
        """The shape over its features' values, and once more for each of their missing and special values."""
        free = shape.scales[:_MAX_DIMS]
        if held := shape.held_text(_MAX_DIMS):
            attrs = {**attrs, "held_at": ", ".join(held)}
        for apart in product(*[(None, *scale.apart) for scale in free]):
            axes, dims, arguments = [], [], []
            for scale, value in zip(free, apart, strict=True):
                dim = self._dims[scale.name]
                axes.append(scale.whole_points(size) if value is None else np.array([value]))
                arguments.append(dim if value is None else f"{dim}={scale.text(value)}")
                if value is None:
                    dims.append(dim)
                    self.coords[dim] = coordinate(dim, scale, axes[-1])
            values = _evaluate(shape, axes).squeeze(tuple(n for n, v in enumerate(apart) if v is not None))
            name = f"{prefix}({', '.join([*arguments, *(['…'] if held else [])])})"
            self.variables[self._claim(name)] = ([*dims, "class"] if shape.classes else dims, values, attrs)

    def _claim(self, name: str) -> str:
        # Names that differ only in case would share a folder on macOS and Windows.
        while name.casefold() in self._taken:
            name += "_"
        self._taken.add(name.casefold())
        return name


def _evaluate(shape: Shape, axes: Sequence[Floats]) -> Any:
    """Two features with thousands of levels each give more cells than memory holds, so those stay lazy."""
    if math.prod(map(len, axes)) <= _MAX_CELLS:
        return shape.on(*axes)
    import dask.array as da

    tile = round(_MAX_CELLS ** (1 / len(axes)))
    classes = {len(axes): len(shape.classes)} if shape.classes else {}
    tiled = [part for dim, axis in enumerate(axes) for part in (da.from_array(axis, tile), (dim,))]
    dims = (*range(len(axes)), *classes)
    name = f"dmmi_grid-{uuid.uuid4().hex}"
    meta = np.empty((0,) * len(dims))
    return da.blockwise(shape.on, dims, *tiled, meta=meta, name=name, new_axes=classes, align_arrays=False)


def _storable(name: str) -> str:
    name = "".join(c if c.isprintable() else " " for c in name).translate(_NOT_PATHS)
    width = _NAME_BYTES
    while len(name.encode()) > _NAME_BYTES:
        name = shorten(name, width)
        width = width - 1
    is_reserved = not name.strip(".") or name.startswith(("__", ".z")) or name == "zarr.json"
    return f"'{name}'" if is_reserved else name


def coordinate(dim: str, scale: Scale, values: Floats) -> tuple[str, np.ndarray, dict[str, Any]]:
    decoded = scale.feature.decode(values)
    is_number = scale.feature.kind == "number"
    # xarray writes the units of times itself, and refuses to replace others.
    attrs: dict[str, Any] = {
        "long_name": scale.name,
        **units_attribute(scale.feature.units if is_number else None),
    }
    if scale.cycle:
        attrs["period"] = (
            scale.cycle.period if is_number else period_name(scale.cycle) or f"{scale.cycle.period:g} s"
        )
    has_labels = scale.feature.has_levels or scale.feature.kind == "boolean"
    return dim, _of_one_type(decoded.tolist()) if has_labels else decoded, attrs


def class_coordinate(classes: np.ndarray) -> dict[str, np.ndarray]:
    return {"class": classes if classes.dtype.kind in "biufMm" else _of_one_type(classes.tolist())}


def _of_one_type(labels: Sequence[Any]) -> np.ndarray:
    if all(isinstance(label, int | float) for label in labels):
        numbers = np.array(labels)
        if numbers.dtype != object and numbers.tolist() == labels:
            return numbers
    return np.array(distinct("missing" if label is None else str(label) for label in labels), dtype=object)


def units_attribute(units: str | None) -> dict[str, str]:
    return {"units": units} if units else {}
