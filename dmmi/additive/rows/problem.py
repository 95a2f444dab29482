"""A table and its settings, in the fit's own units."""

from dataclasses import dataclass, replace

from dmmi.additive._settings import Settings
from dmmi.additive.rows.groups import with_groups
from dmmi.additive.rows.observed import Observed, Units, in_chunks
from dmmi.additive.rows.packing import observed_rows
from dmmi.additive.rows.sample import search_sample
from dmmi.data.table import Chunk, Feature, Table
from dmmi.runtime import Rows


@dataclass(frozen=True)
class Problem:
    """What every step of the fit starts from. Its features and settings include any hidden groups."""

    table: Table
    features: tuple[Feature, ...]
    settings: Settings
    units: Units
    chunk: Chunk
    """The rows on which terms are searched, in the user's units: all of them, unless the table is tall."""
    sample: Observed
    """The same rows in the fit's units."""
    rows: Rows[Observed]

    @staticmethod
    def of(table: Table, settings: Settings) -> "Problem":
        chunk = search_sample(table)
        features, settings = with_groups(table, chunk, settings)
        units, loss = Units.of(table, chunk, settings.loss, len(features) > len(table.features))
        sample = units.observe(chunk)
        is_tall = len(chunk.y) < table.n_rows
        rows = observed_rows(table, units) if is_tall else in_chunks(sample, table.rows.runtime.local)
        return Problem(table, features, replace(settings, loss=loss), units, chunk, sample, rows)

    @property
    def is_tall(self) -> bool:
        return len(self.chunk.y) < self.table.n_rows
