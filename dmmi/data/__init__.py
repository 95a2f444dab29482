"""From the tables that users have to one checked table, and from results back to labelled output.

| Step | Modules |
|---|---|
| Adapt the user's arrays, frames and grids | `_containers`, `_inputs`, `_grids`, `_open` |
| Describe their columns | `_columns`, `_labels`, `_describe`, `_schema`, `_mistakes` |
| Merge the copies of a row | `_repeats`, `_copies`, `_merge` |
| Fold the rows | `_folds` |
| Encode them, for a fit or for a fitted model | `_read`, `_spill`, `table`, `_encode`, `_beside`, `_ranges` |
| Find the level of a raw or rounded number | `_level_ranges` |
| Overwrite columns, and sum over the rows, for a question | `_scenarios`, `_totals` |
| Label the results | `_results`, `names` |
"""

from dmmi.data._batches import as_batches
from dmmi.data._beside import WideChunk, WideRows
from dmmi.data._columns import Reading
from dmmi.data._containers import as_matrix, chunk_rows, select_columns
from dmmi.data._describe import Moments
from dmmi.data._encode import Encoder, ScoredRows, encode_values
from dmmi.data._labels import listing, merge_orders
from dmmi.data._level_ranges import UNSEEN, LevelRanges, NumberLevels
from dmmi.data._mistakes import warn_of_mistakes, why_empty
from dmmi.data._ranges import Ranges, number_levels
from dmmi.data._read import read_table
from dmmi.data._results import apply_to_rows, as_classes, on_rows
from dmmi.data._scenarios import Scenarios
from dmmi.data._schema import Accepts, Schema, Withheld
from dmmi.data._totals import sum_over_rows

__all__ = [
    "UNSEEN",
    "Accepts",
    "Encoder",
    "LevelRanges",
    "Moments",
    "NumberLevels",
    "Ranges",
    "Reading",
    "Scenarios",
    "Schema",
    "ScoredRows",
    "WideChunk",
    "WideRows",
    "Withheld",
    "apply_to_rows",
    "as_batches",
    "as_classes",
    "as_matrix",
    "chunk_rows",
    "encode_values",
    "listing",
    "merge_orders",
    "number_levels",
    "on_rows",
    "read_table",
    "select_columns",
    "sum_over_rows",
    "warn_of_mistakes",
    "why_empty",
]
