"""The estimator with other tuning, keeping the trace that its default fit returns."""

from dataclasses import replace

from dmmi import SSAMRegressor
from dmmi.runtime import Rows
from dmmi.ssam._anova.fit import fit_anova, place_chunk
from dmmi.ssam._anova.fold import Fold
from dmmi.ssam._parameters import read_settings
from dmmi.ssam._shrunk.fit import fit_shrunk
from dmmi.ssam.tuning import TUNING


class Traced(SSAMRegressor):
    tuning = TUNING

    def tuned(self, **changes):
        self.tuning = replace(TUNING, **changes)
        return self

    def _fit_model(self, table):
        settings = replace(read_settings(self, table), tuning=self.tuning)
        if self.basis == "shrunk":
            return fit_shrunk(table, settings)
        model, held_out, self.trace = fit_anova(table, settings)
        self.chunk, self.target = table.sample(table.n_rows), settings.standard_target(table.target)
        return model, held_out

    def fold(self, number):
        """A fold as the fit saw it."""
        chunk = place_chunk(self.chunk, self.trace.shared.knots.flattened(), self.target)
        return Fold(Rows.of(chunk), self.trace.shared, number)


def trace_of(X, y, sample_weight=None, **parameters):
    return Traced(scheduler="sync", **parameters).fit(X, y, sample_weight).trace
