"""Where the data oppose a direction that the user gave, for any model and loss.

A feature is cut into bins, and every range of bins is compared with every range that starts where it ends.
The data oppose the direction where the residuals fall from one to the next by more than the model rises.

Directions that were meant for the other of two classes may leave no trace in the residuals: the model drops
those features, and free ones stand in for them. So there the features are also compared with a constant.
"""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from dmmi._precision import without_special
from dmmi._types import Bools, Floats, Ints
from dmmi.data.table import Chunk, Feature, Table
from dmmi.exceptions import ConstraintWarning, warn
from dmmi.losses import Loss
from dmmi.terms import spread_knots, tally

_BINS = 24
_LEAST_ROWS = 10  # in a range, since fewer cannot show their own noise
_CLEAR = 15.0  # squared standard errors, which chance seldom reaches in any of one feature's ranges
_NEGLIGIBLE = 0.02  # of the predictions' spread; without noise, any misfit would be clear
_SAMPLE_CELLS = 5_000_000
_PROFILE_ROWS = 100
_NAMES_SHOWN = 10


def warn_of_opposed_directions(table: Table, model: Any, directions: Ints, folds_are_blocks: bool) -> None:
    """`directions` holds 1, -1 or 0 for each feature."""
    if not directions.any():
        return
    rows = table.sample(int(np.clip(_SAMPLE_CELLS // len(directions), 2000, 200_000)))
    residuals_of = partial(_Residuals, rows, table.weights_are_counts, folds_are_blocks, model.loss)
    needed = np.sqrt(_CLEAR + 2 * np.log(np.count_nonzero(directions)))
    reversals = partial(_reversals, table.features, needed)
    found = reversals(residuals_of(model), directions)
    classes = table.target.levels
    if classes and not found:
        of_constant = residuals_of(None)
        dropped = reversals(of_constant, directions * (model.feature_importances == 0))
        # One feature may be confounded. Several, with no direction borne out, point to the class.
        if len(dropped) > 1 and not reversals(of_constant, -directions):
            found = dropped
    if not found:
        return
    places = found[:_NAMES_SHOWN] + [f"and {len(found) - _NAMES_SHOWN} more"] * (len(found) > _NAMES_SHOWN)
    subject = f"the probability of class {classes[1]!r}, not of {classes[0]!r}" if classes else "y"
    if model.loss.thresholds:
        subject = f"the grade, which rises from {classes[0]!r} to {classes[-1]!r}"
    warn(
        f"The data clearly oppose the direction given for {'; '.join(places)}. Directions refer to "
        f"{subject}, and are kept all the same. Check the sign, replace any code for a missing value with "
        "NaN, or give the direction 0.",
        ConstraintWarning,
    )


def _reversals(
    features: Sequence[Feature], needed: float, residuals: "_Residuals", directions: Ints
) -> list[str]:
    """In words, each feature's clearest reversal of over `needed` standard errors. The clearest is first."""
    found = []
    for position in np.flatnonzero(directions).tolist():
        feature = features[position]
        direction = int(directions[position])
        errors, *ranges = residuals.clearest_reversal(position, direction, feature.special)
        if errors > needed:
            before, after = (" to ".join(dict.fromkeys(map(feature.text, ends))) for ends in ranges)
            way = "lower" if direction > 0 else "higher"
            place = f"{feature.label!r} ({direction:+d}): {way} at {after} than at {before}"
            found.append((-errors, place))
    return [place for _, place in sorted(found)]


class _Residuals:
    """On the link's scale, a set of rows has the mean residual Σ`pull` / Σ`mass`."""

    def __init__(self, rows: Chunk, are_counts: bool, folds_are_blocks: bool, loss: Loss, model: Any) -> None:
        """Without a `model`, they are the residuals of the best constant."""
        self.model = model
        self.X = rows.X
        offset = 0.0 if rows.offset is None else rows.offset
        if model is None:
            link = loss.start(rows.y, rows.weight, offset).repeat(len(rows.y))
            loss = loss.placed(rows.y, link + offset, rows.weight)
        else:
            link = model.predict_link(rows.X)
        gradient, curvature = loss.derivatives(rows.y, link + offset)
        # In units of the largest residual, so that no square overflows.
        self.unit = np.abs(gradient).max() / curvature.mean() or 1.0
        self.pull = -rows.weight * (gradient / curvature.mean() / self.unit)
        self.mass = rows.weight * (curvature / curvature.mean())
        self.repeats = rows.weight if are_counts else np.ones(len(link))
        self.dispersion = np.sum(self.pull**2 / self.repeats) / self.mass.sum()
        self.negligible = _NEGLIGIBLE * np.std(link / self.unit) + 1e-9
        self.cluster: Any = None
        if rows.groups is not None:  # the fewest clusters are the largest
            self.cluster = rows.groups[rows.groups.max(axis=1).argmin()]
        elif folds_are_blocks and len(rows.test):
            self.cluster = rows.test.argmax(axis=0)

    def clearest_reversal(
        self, position: int, direction: int, special: Sequence[float]
    ) -> tuple[float, Any, Any]:
        """Its size in standard errors, and the least and greatest value in each of its two ranges."""
        x = without_special(self.X[:, position], special)
        distinct, counts = tally(x, self.repeats)
        if len(distinct) < 2:
            return 0.0, (), ()
        # The least value has a bin of its own, like the greatest, since codes lie there.
        lows = np.union1d(spread_knots(distinct, counts, _BINS, by_length=0.0), distinct[:2])
        highs = distinct[np.append(distinct.searchsorted(lows[1:]), 0) - 1]
        bins = np.where(np.isnan(x), len(lows), lows.searchsorted(x, side="right") - 1)
        products = np.array([self.pull**2, self.pull * self.mass, self.mass**2]) / self.repeats
        by_bin = [np.bincount(bins + 1, row) for row in (self.repeats, self.pull, self.mass, *products)]
        cuts = np.array(list(combinations(range(len(lows) + 1), 3))).T
        # Each is (the two ranges, their choices).
        n_rows, pull, mass, squares, cross, mass_squares = np.diff(np.cumsum(by_bin, axis=1)[:, cuts], axis=1)
        mass = np.maximum(mass, 1e-12 * self.mass.sum())
        mean = pull / mass
        # A range's own scatter allows for uneven noise, and the pooled one for a range with no event.
        variance = np.maximum(squares - 2 * mean * cross + mean**2 * mass_squares, self.dispersion * mass)
        variance = np.sum(variance / mass**2, axis=0) + 1e-24
        profile = partial(self._profile, position)
        rise = profile(highs)[cuts[2] - 1] - profile(lows)[cuts[0]]
        fall = direction * (mean[0] - mean[1] - rise) - self.negligible
        best = np.argmax(np.where(n_rows.min(axis=0) >= _LEAST_ROWS, fall / np.sqrt(variance), -np.inf))
        first, middle, last = cuts[:, best]
        if n_rows[:, best].min() < _LEAST_ROWS:
            return 0.0, (), ()
        if self.cluster is not None:
            is_in = np.array([(first <= bins) & (bins < middle), (middle <= bins) & (bins < last)])
            variance[best] = max(variance[best], self._clustered_variance(is_in, mean[:, [best]]))
        ranges = (lows[first], highs[middle - 1]), (lows[middle], highs[last - 1])
        return fall[best] / np.sqrt(variance[best]), *ranges

    def _clustered_variance(self, is_in: Bools, means: Floats) -> float:
        """Of the difference of two ranges' means. Few clusters hide their scatter, so all set a floor."""
        total = partial(np.bincount, self.cluster)
        signed = is_in * np.array([[1.0], [-1.0]]) / (is_in @ self.mass)[:, None]
        scatter = total(np.sum(signed * (self.pull - means * self.mass), axis=0))
        pooled = np.sum(total(self.pull) ** 2) / self.mass.sum() * np.sum(1 / (is_in @ self.mass))
        # What a cluster's rows share cancels as far as they lie in both ranges.
        uncancelled = np.abs(total(signed.sum(axis=0) * self.mass)).sum() / 2
        return float(max(np.sum(scatter**2), pooled * uncancelled))

    def _profile(self, position: int, values: Floats) -> Floats:
        """The mean prediction for some rows, with one feature set to each of these values."""
        if self.model is None or not self.model.feature_importances[position]:
            return np.zeros(len(values))
        some = self.X[:: -(-len(self.X) // _PROFILE_ROWS)]
        X = np.tile(some, (len(values), 1))
        X[:, position] = np.repeat(values, len(some))
        return self.model.predict_link(X).reshape(len(values), -1).mean(axis=1) / self.unit
