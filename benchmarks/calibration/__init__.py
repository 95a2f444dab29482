"""Whether bands, intervals, terms and scores hold on simulated tables whose truth is known.

figures = summarise(simulate(CELLS["decaying-even-300-squared_error"], n_draws=4))
"""

from benchmarks.calibration._cells import CELLS, Cell, Draw
from benchmarks.calibration._figures import Miss, misses, summarise
from benchmarks.calibration._fits import simulate

__all__ = ["CELLS", "Cell", "Draw", "Miss", "misses", "simulate", "summarise"]
