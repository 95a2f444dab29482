"""A weighted sample of a tall table's rows that has nearly the table's Hessian.

A row is kept with a chance that grows with its leverage, and its weight is divided by that chance. So the
rows of a rare level or of a sparse tail all stay. Gradients still come from all rows, and with them the mode.
"""

from dataclasses import replace

import numpy as np

from dmmi.additive.joint.estimate import Estimate
from dmmi.additive.joint.passes import Design, Linearised, Placed, Tables, mass_sums
from dmmi.additive.rows.observed import Observed, row_parts
from dmmi.additive.tuning import TUNING
from dmmi.runtime import Rows

_EVEN_SHARE = 0.25  # of the sketch, drawn evenly, since leverages change as the fit moves
_GOLDEN_RATIO = (np.sqrt(5) - 1) / 2


def sketch(rows: Rows[Linearised], n_rows: int, design: Design, estimate: Estimate) -> Rows[Placed] | None:
    """None where it would save little."""
    columns = min(estimate.coef.size, TUNING.joint_functions[0])
    if n_rows * columns**2 <= TUNING.joint_work or n_rows <= 2 * TUNING.sketch_rows[0]:
        return None
    squared = design.squared()
    diagonal = squared.project(rows.sum(mass_sums, design.layout))
    variances = 1 / (diagonal + estimate.precisions)
    leverage = float(np.vdot(diagonal, variances))
    size = max(TUNING.sketch_rows[0], TUNING.sketch_density * leverage)
    if size > min(n_rows / 2, TUNING.sketch_rows[1]):
        return None
    chances = squared.tables(variances * (1 - _EVEN_SHARE) * size / leverage)
    return rows.condense(_drawn, _joined, len(row_parts(int(size))), chances, _EVEN_SHARE * size / n_rows)


def _drawn(chunk: Linearised, chances: Tables, even_chance: float) -> Placed:
    by_leverage = chunk.rows.weight * np.sum(chunk.curvature * chances.total(chunk.places), axis=0)
    chance = np.minimum(by_leverage + even_chance, 1.0)
    # Multiples of the golden ratio spread evenly over [0, 1), and do not depend on the chunks.
    kept = np.flatnonzero(chunk.rows.rank * _GOLDEN_RATIO % 1 < chance)
    rows = chunk.rows.take(kept)
    rows = replace(rows, weight=rows.weight / chance[kept], repeats=rows.repeats / chance[kept])
    return Placed(rows, chunk.places.take(kept, axis=1))


def _joined(*parts: Placed) -> Placed:
    return Placed(Observed.join([part.rows for part in parts]), np.hstack([part.places for part in parts]))
