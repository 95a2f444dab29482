"""Refuses a fit that would not finish in time or in memory."""

import dask

from dmmi.data.table import Table
from dmmi.ssam._lasso.apg import BYTES_PER_COLUMN
from dmmi.ssam._settings import Settings

_MAX_HOURS = 2.0
_PASSES_A_SOLVE = 20
_SOLVES_A_PATH = 5


def refuse_if_too_large(
    table: Table, settings: Settings, n_columns: int, work_per_row: float, hint: str
) -> None:
    runtime = table.rows.runtime
    apg = settings.solver == "apg"
    size = f"K has {table.n_rows:,} rows and {n_columns:,} columns"
    if apg and n_columns * BYTES_PER_COLUMN > runtime.memory / 2:
        raise ValueError(
            f'{size}, for which solver="apg" needs {n_columns * BYTES_PER_COLUMN / 1e9:,.1f} GB: more than '
            'half of the memory. Use solver="working-set".'
        )
    passes = 2 * min(settings.max_iter, 1000) if apg else min(settings.max_iter, _PASSES_A_SOLVE)
    passes *= 1 + _SOLVES_A_PATH * table.n_folds
    hours = passes * table.n_rows * work_per_row / runtime.slots / 3.6e12
    limit = dask.config.get("dmmi.max-hours", _MAX_HOURS)
    if hours > limit:
        raise ValueError(
            f"{size}. The fit would take about {hours:,.1f} hours on {runtime.slots} thread(s), and the "
            f"limit is {limit:g}. {hint}, give a fixed alpha, or use fewer rows or more workers. "
            'dask.config.set({"dmmi.max-hours": ...}) raises the limit.'
        )
