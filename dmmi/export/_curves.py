"""What a model of the hazard offers to the exports."""

from dataclasses import dataclass, replace

import numpy as np

from dmmi._types import Floats
from dmmi.data import Schema
from dmmi.export._plan import Plan
from dmmi.export._recipe import Recipe
from dmmi.terms import DAY, TermSum


@dataclass(frozen=True)
class Curves:
    """Survival is Σ weight × exp(−factor × Σ exposure × exp(steady + the cell's sum))."""

    schema: Schema
    steady: TermSum
    by_cell: tuple[TermSum, ...]
    times: Floats
    exposures: Floats
    """(times, cells)."""
    factors: Floats
    weights: Floats

    def shortened(self) -> "Curves":
        """Without the cells that no time reaches, and with only one if their sums are constants."""
        if not self.by_cell[0].terms:
            baseline = np.array([total.intercept for total in self.by_cell])
            passed = self.exposures @ np.exp(baseline - baseline[0])
            return replace(self, by_cell=self.by_cell[:1], exposures=passed[:, None])
        count = max(1, int(self.exposures.any(axis=0).sum()))
        return replace(self, by_cell=self.by_cell[:count], exposures=self.exposures[:, :count])

    @property
    def labels(self) -> list[str]:
        if self.schema.target.kind != "timedelta":
            return [f"{time:.12g}" for time in self.times]
        unit, seconds = ("s", 1.0) if (self.times % DAY).any() else ("d", DAY)
        return [f"{time / seconds:.12g}{unit}" for time in self.times]

    def plan(self, *sums: TermSum) -> Plan:
        return Plan.of(Recipe(sums), self.schema)
