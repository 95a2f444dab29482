"""A table and its settings, in the fit's own units."""

from dataclasses import dataclass, replace

import numpy as np

from dmmi._types import Bools
from dmmi.additive._settings import Settings
from dmmi.additive.rows.groups import with_groups
from dmmi.additive.rows.observed import Observed, Units, in_chunks
from dmmi.additive.rows.packing import observed_rows
from dmmi.additive.rows.sample import search_sample
from dmmi.additive.rows.scales import LocalScale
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
        units, loss = Units.of(table, chunk, settings)
        return Problem._in_units(table, features, replace(settings, loss=loss), units, chunk)

    def on_scales(self, scales: tuple[LocalScale, ...]) -> "Problem":
        """The same problem, with these scales for its rows."""
        if len(scales) == len(self.units.scales):
            return self
        units = replace(self.units, scales=scales)
        sample = units.observe(self.chunk)
        mass = np.sum(self.sample.weight / self.sample.scale) / np.sum(sample.weight / sample.scale)
        units = replace(units, weight_factor=units.weight_factor * float(mass))
        return Problem._in_units(self.table, self.features, self.settings, units, self.chunk)

    @staticmethod
    def _in_units(
        table: Table, features: tuple[Feature, ...], settings: Settings, units: Units, chunk: Chunk
    ) -> "Problem":
        sample = units.observe(chunk)
        is_tall = len(chunk.y) < table.n_rows
        rows = observed_rows(table, units) if is_tall else in_chunks(sample, table.rows.runtime.local)
        return Problem(table, features, settings, units, chunk, sample, rows)

    def on(self, rows: Bools) -> "Problem":
        """The same for some rows of a table that is not tall."""
        sample = self.sample.take(rows)
        table = replace(self.table, n_rows=len(sample.y), effective_rows=float(sample.repeats.sum()))
        chunks = in_chunks(sample, table.rows.runtime.local)
        return replace(self, table=table, chunk=self.chunk.take(rows), sample=sample, rows=chunks)

    @property
    def is_tall(self) -> bool:
        return len(self.chunk.y) < self.table.n_rows
