"""R² of a model on any input that `fit` takes, summed chunk by chunk."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed

from dmmi._types import Floats
from dmmi.data._encode import RowFunction
from dmmi.data._inputs import Span
from dmmi.data._moments import Moments
from dmmi.data._open import open_inputs
from dmmi.data._schema import Schema
from dmmi.data._sources import chunk_rows, even_spans
from dmmi.exceptions import UndefinedMetricWarning, warn


def score_rows(
    predict: Callable[[Floats], Floats], X: Any, y: Any, sample_weight: Any, schema: Schema
) -> float:
    """R² as scikit-learn defines it. Masked cells, and cells with no feature, are left out."""
    inputs = open_inputs(X, y, sample_weight, None, _compute, schema)
    masking = range(len(schema.features)) if inputs.layout.gridded else ()
    errors = partial(_errors, RowFunction(predict, schema, masking=masking))
    spans = even_spans(len(inputs.X), chunk_rows(len(schema.features)))
    visits = (inputs.visit(errors, *span) for span in spans)
    results = _compute(list(visits)) if inputs.X.is_lazy else [visit() for visit in visits]
    count = sum(count for count, _ in results)
    if count == 0:
        raise ValueError("No row is left to score: each is masked, or its sample_weight is zero.")
    if count == 1:
        warn("R^2 score is not well-defined with less than two samples.", UndefinedMetricWarning)
        return np.nan
    moments = Moments.merge(*(moments for count, moments in results if count))
    spread, error = float(moments.sd[0]), float(np.hypot(moments.mean[1], moments.sd[1]))
    if moments.absent[1] > 0:
        raise ValueError("The model's predictions are not all finite.")
    return 1.0 - (error / spread) * (error / spread) if spread > 0 else float(error == 0)


def _compute(tasks: list[Delayed]) -> list[Any]:
    return list(dask.compute(*tasks))


def _errors(predict: RowFunction, span: Span) -> tuple[int, Moments | None]:
    """The number of rows scored, and the moments of y and of the residual."""
    residual = span.y - predict(span.X)
    rows = ~np.isnan(residual) if predict.masking else slice(None)
    values = np.column_stack([span.y, residual])[rows]
    return len(values), Moments.of(values, span.weight[rows]) if len(values) else None
