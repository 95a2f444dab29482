"""Refuses, before any solving, a fit that would not finish or could not mean what was asked."""

import dask

from dmmi.additive._settings import Settings
from dmmi.data.table import Chunk, Table

# Nanoseconds of one core for each row, fitted to benchmarks/additive_cluster.py.
_ROW_COST, _FEATURE_COST = 6000.0, 900.0
_MAX_HOURS = 2.0
_MAX_FEATURES = 20_000
_MAX_CLASSES = 200
_WIDEST_OFFSET = 50.0


def check_size(table: Table, settings: Settings) -> None:
    n_features, outputs, slots = len(table.features), settings.loss.n_outputs, table.rows.runtime.slots
    if n_features > _MAX_FEATURES:
        raise ValueError(
            f"X has {n_features:,} features, and the limit is {_MAX_FEATURES:,}. Select some first."
        )
    if outputs > _MAX_CLASSES:
        raise ValueError(
            f"y has {outputs:,} classes, and the limit is {_MAX_CLASSES}. Is it a number, or an id?"
        )
    hours = table.n_rows * outputs * (_ROW_COST + _FEATURE_COST * n_features) / slots / 3.6e12
    if hours > (limit := dask.config.get("dmmi.max-hours", _MAX_HOURS)):
        gigabytes = table.n_rows * 8 * (n_features + 5) / 1e9
        raise ValueError(
            f"The fit of {table.n_rows:,} rows ({gigabytes:,.0f} GB in memory or spilled) would take about "
            f"{hours:,.1f} hours on {slots} thread(s), and the limit is {limit:g}. Use more workers, or fewer "
            'rows or features. dask.config.set({"dmmi.max-hours": ...}) raises the limit.'
        )


def check_offset(sample: Chunk, settings: Settings) -> None:
    if sample.offset is not None and settings.loss.link != "identity":
        low, high = sample.offset.min(), sample.offset.max()
        if high - low > _WIDEST_OFFSET:
            raise ValueError(
                f"The offset runs from {low:g} to {high:g}, but it is added on the {settings.loss.link} scale. "
                "For an exposure, give its log."
            )
