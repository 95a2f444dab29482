"""Refuses, before any solving, a fit that would not finish or could not mean what was asked."""

import dask
import numpy as np

from dmmi.additive._settings import Settings
from dmmi.additive.tuning import TUNING
from dmmi.data.table import Chunk, Table

# Nanoseconds of one core for each row. Their sum was measured on ten features; its split is a guess.
_ROW_COST, _FEATURE_COST = 6000.0, 900.0
_MAX_HOURS = 2.0
_MAX_FEATURES = 20_000
_MAX_CLASSES = 200
_WIDEST_OFFSET = 50.0
_BYTES_PER_COVARIANCE = 64  # the joint fit holds about eight copies at its peak


def check_size(table: Table, settings: Settings) -> None:
    n_features, outputs = len(table.features), settings.loss.n_outputs
    if n_features > _MAX_FEATURES:
        raise ValueError(
            f"X has {n_features:,} features, and the limit is {_MAX_FEATURES:,}. Select some first."
        )
    if outputs > _MAX_CLASSES:
        raise ValueError(
            f"y has {outputs:,} classes, and the limit is {_MAX_CLASSES}. Is it a number, or an id?"
        )
    _check_memory(table, settings)
    check_time(table.n_rows, n_features, outputs, table.rows.runtime.slots)


def _cost(n_rows: int, n_features: int, outputs: int, slots: int) -> tuple[float, float]:
    """Hours, and gigabytes of rows."""
    hours = n_rows * outputs * (_ROW_COST + _FEATURE_COST * n_features) / slots / 3.6e12
    return hours, n_rows * 8 * (n_features + 5) / 1e9


def describe_cost(table: Table, settings: Settings) -> str:
    slots = table.rows.runtime.slots
    hours, gigabytes = _cost(table.n_rows, len(table.features), settings.loss.n_outputs, slots)
    return f"{gigabytes:,.1f} GB, about {np.ceil(60 * hours):,.0f} min in all"


def check_time(n_rows: int, n_features: int, outputs: int, slots: int) -> None:
    hours, gigabytes = _cost(n_rows, n_features, outputs, slots)
    if hours > (limit := dask.config.get("dmmi.max-hours", _MAX_HOURS)):
        raise ValueError(
            f"The fit of {n_rows:,} rows ({gigabytes:,.0f} GB in memory or spilled) would take about "
            f"{hours:,.1f} hours on {slots} thread(s), and the limit is {limit:g}. Use more workers, or "
            'fewer rows or features. dask.config.set({"dmmi.max-hours": ...}) raises the limit.'
        )


def _check_memory(table: Table, settings: Settings) -> None:
    """Each class and term is in the joint covariance, and all main effects enter unless the table is wide."""
    n_mains, outputs = sum(settings.allows((j,)) for j in range(len(table.features))), settings.loss.n_outputs
    n_bytes = _BYTES_PER_COVARIANCE * (outputs * (1 + min(n_mains, TUNING.wide_features))) ** 2
    if n_bytes > table.rows.runtime.local.memory / 2:
        raise ValueError(
            f"{outputs:,} classes with {n_mains:,} features need about {n_bytes / 1e9:,.1f} GB, and the "
            "limit is half of this machine's memory. Merge rare classes, or list fewer features in terms."
        )


def _offset_range(chunk: Chunk) -> tuple[float, float]:
    assert chunk.offset is not None
    return chunk.offset.min(), chunk.offset.max()


def check_offset(table: Table, settings: Settings) -> None:
    if table.has_offset and settings.loss.link != "identity":
        offset = np.array(table.rows.map(_offset_range))
        if np.ptp(offset) > _WIDEST_OFFSET:
            raise ValueError(
                f"The offset runs from {offset.min():g} to {offset.max():g}, but it is added on the "
                f"{settings.loss.link} scale. For an exposure, give its log."
            )
