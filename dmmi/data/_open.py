"""The one door through which training and scoring data come in."""

from collections import Counter
from typing import Any

from dmmi.data._containers import is_xarray
from dmmi.data._inputs import Compute, Inputs, check_shape
from dmmi.data._labels import name_columns
from dmmi.data._schema import Schema
from dmmi.data._table_inputs import table_inputs


def open_inputs(
    X: Any, y: Any, sample_weight: Any, groups: Any, compute: Compute, schema: Schema | None = None
) -> Inputs:
    """Check the input's shapes, names and coordinates. No row is read, except to count unknown chunks."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if is_xarray(X):
        from dmmi.data._grid_inputs import grid_inputs

        inputs = grid_inputs(X, (y, sample_weight, groups), schema)
    else:
        inputs = table_inputs(X, (y, sample_weight, groups), compute, schema)
    labels = inputs.layout.labels
    check_shape(len(inputs.X), len(labels))
    if schema is None and len(set(labels)) < len(labels):
        repeated = [label for label, count in Counter(labels).items() if count > 1]
        raise ValueError(f"X has the duplicate {name_columns(repeated)}. Give each column its own name.")
    return inputs
