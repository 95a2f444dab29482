"""What both variants share: the rows as standard scores, and the model made from the best candidate."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dmmi._types import Floats, Ints
from dmmi.data.table import Chunk, Table
from dmmi.isotonic._interpolation import Interpolant
from dmmi.isotonic._regression import fit_isotonic, max_points
from dmmi.mmi._indices import importances, project
from dmmi.mmi._paper.candidates import Sample, Settings
from dmmi.mmi._paper.model import Candidates, NearNetModel, Scaling

_IMPORTANCE_ROWS = 2_000


def scaling_of(table: Table, hold_edges: bool) -> Scaling:
    mean, sd, low, high = np.array([(f.mean, f.scale, f.low, f.high) for f in table.features]).T.copy()
    if not hold_edges:  # far enough to change no prediction, and near enough that no index overflows
        reach = 1e100 * np.minimum(sd, 1e208)
        low, high = np.minimum(low, -reach), np.maximum(high, reach)
    return Scaling(mean, sd, low, high)


def varying_features(table: Table) -> Ints:
    return np.flatnonzero([feature.sd > 0 for feature in table.features])


def first_least(losses: Floats) -> int:
    """Losses that differ by rounding alone are tied, and ties go to the earlier one."""
    return int(np.argmax(losses <= losses.min() * (1 + 1e-9) + 1e-20))


@dataclass(frozen=True)
class Fit:
    """A fit whose search has been narrowed to `features`. Matrices here have a row for each of those."""

    table: Table
    settings: Settings
    scaling: Scaling
    features: Ints
    """Ascending, as the model sums them: a link steps at its points, so even rounding would show."""

    @cached_property
    def link_rows(self) -> int:
        return max_points(self.settings.n_indices, self.settings.lipschitz is not None)

    def draw(self, max_rows: int) -> Chunk:
        return self.table.sample(max_rows, self.features.tolist())

    def standardise(self, rows: Chunk) -> Sample:
        y = self.table.target.standardise(rows.y)
        return Sample(self.scaling(rows.X, self.features), y, rows.weight)

    def link(self, sample: Sample, M: Floats, method: str, prune: bool = True) -> Interpolant:
        """The isotonic fit on the indices that M gives, in y's units."""
        target = self.table.target
        slope = self.settings.lipschitz
        points = project(sample.X, M)
        fitted = fit_isotonic(points, sample.y, sample.weight, None, slope)
        values = np.clip(target.unstandardise(fitted), target.low, target.high)
        # The paper's functions fall to the bottom of f's range where no point lies under the query.
        bounds = (-np.inf if method == "midpoint" else target.low, np.inf)
        return Interpolant.through(points, values, slope and slope * target.sd, method, bounds, prune)

    def model(
        self, M: Floats, method: str, Q: Floats, candidates: Candidates, best: int | None, timed_out: int
    ) -> NearNetModel:
        sample = self.standardise(self.draw(self.link_rows))
        link = self.link(sample, M, method)
        points = project(sample.X, M)
        few = sample.take(slice(None, None, 1 + len(sample.y) // _IMPORTANCE_ROWS))
        return NearNetModel(
            self.scaling,
            np.ascontiguousarray(self._widen(M).T),
            link,
            np.column_stack([points.min(axis=0), points.max(axis=0)]),
            self._widen(importances(link, few.X, M, few.weight, self.table.target.sd)),
            self._widen(Q),
            replace(candidates, support=np.sort(self.features[candidates.support], axis=1)),
            best,
            timed_out,
        )

    def _widen(self, values: Floats) -> Floats:
        wide = np.zeros((len(self.table.features), *values.shape[1:]))
        wide[self.features] = values
        return wide


def constant_model(table: Table, settings: Settings) -> NearNetModel:
    """The mean of y, for a table in which y or every feature is constant."""
    k = settings.n_indices
    d = len(table.features)
    mean = table.target.mean
    link = Interpolant.through(np.zeros((1, k)), np.array([mean]))
    coef = np.zeros((k, d))
    ranges = np.zeros((k, 2))
    scaling = scaling_of(table, hold_edges=True)
    return NearNetModel(
        scaling, coef, link, ranges, np.zeros(d), np.zeros((d, k)), Candidates.none(), None, 0
    )


def pad_columns(Q: Floats, k: int) -> Floats:
    """With fewer than k features that vary, Q lacks columns."""
    return np.pad(Q, [(0, 0), (0, k - Q.shape[1])])


def keep_rows(M: Floats, support: Ints) -> Floats:
    """The paper's `M(I)`."""
    return np.where(np.isin(np.arange(len(M)), support)[:, None], M, 0.0)
