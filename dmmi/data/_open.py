"""The arguments of `fit` or `score` as `Inputs`, whether X is a table or a grid."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from dmmi.data._containers import Compute, as_matrix, is_xarray
from dmmi.data._inputs import Inputs, check_shape, table_inputs
from dmmi.data._labels import name_columns
from dmmi.data._schema import Schema


def open_inputs(
    X: Any, given: dict[str, Any], compute: Compute, schema: Schema | None = None, coords: Sequence[str] = ()
) -> Inputs:
    """Check shapes, names and coordinates. No row is read, except to count unknown chunks.

    `given` holds X's companions by their parameters' names. With a schema, X's columns are those of that
    fitted model. Without, the features are all other columns and the `coords`.
    """
    if given["y"] is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    given = {role: values for role, values in given.items() if values is not None}
    if is_xarray(X):
        from dmmi.data._grids import grid_inputs

        inputs = grid_inputs(X, given, schema, coords)
    else:
        inputs = table_inputs(as_matrix(X), given, compute, schema, coords)
    labels = inputs.header.labels
    check_shape(len(inputs.X), len(labels))
    if schema is None and len(set(labels)) < len(labels):
        repeated = [label for label, count in Counter(labels).items() if count > 1]
        raise ValueError(f"X has the duplicate {name_columns(repeated)}. Give each column its own name.")
    return inputs
