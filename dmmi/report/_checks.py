"""A model's predictions against what was observed, on rows that the caller passes."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from dmmi._types import Floats, Ints
from dmmi.data.table import Chunk
from dmmi.report._charts import Chart, Check, Points
from dmmi.report._scale import Scale
from dmmi.report._target import Target

_MAX_DOTS = 2000
_WORST_DOTS = 20  # always drawn, so that thinning the rows hides no outlier
_MAX_CURVES = 4
_MAX_GROUPS = 20
_MAX_RESIDUAL_GROUPS = 40
_GROUP_ROWS = 30
_Z = float(ndtri(0.975))


@dataclass(frozen=True)
class Predictions:
    target: Target
    rows: Chunk
    link_values: Floats
    """With the offset."""

    @property
    def mean(self) -> Floats:
        return self.target.loss.mean(self.link_values)

    @property
    def _is_of_residual(self) -> bool:
        """Whether the loss is one of y less the prediction, under whatever link."""
        return self.target.loss.unlinked.link == "identity"

    def partial_residuals(self, scale: Scale, x: Floats, effect: Floats) -> list[Points]:
        """A main effect plus the residual, for each output.

        Under a link a single row's residual says little, so each point is a group's: the Newton step from
        the effect to what the group's rows would choose.
        """
        if not self.target.has_link:
            dots = _evenly(len(x))
            return [Points(x[dots], (effect + self.rows.y - self.link_values)[dots])]
        gradient, curvature = self.target.loss.derivatives(self.rows.y, self.link_values)
        columns = (np.reshape(values, (len(x), -1)).T for values in (effect, gradient, curvature))
        points = []
        for fitted, slope, bend in zip(*columns, strict=True):
            information = self.rows.weight * bend
            group = _ties(x) if scale.is_discrete else _groups(x, information, _MAX_RESIDUAL_GROUPS)
            at = np.unique(x) if scale.is_discrete else _means(x, information, group)
            points.append(Points(at, _means(fitted - slope / bend, information, group), are_groups=True))
        return points

    def residual_checks(self) -> list[Chart]:
        """Is the mean right, is the spread as the loss assumes, and are there outliers?"""
        mean = self.mean
        weight = self.rows.weight
        group = _groups(mean, weight, _MAX_GROUPS)
        at = _means(mean, weight, group)
        residual = self.rows.y - mean
        name = "residual"
        if not self._is_of_residual:
            gradient, curvature = self.target.loss.derivatives(self.rows.y, self.link_values)
            residual, name = -gradient * np.sqrt(weight / weight.mean() / curvature), "Pearson residual"
        dots = np.union1d(_evenly(len(mean)), np.argsort(-np.abs(residual))[:_WORST_DOTS])
        spread = Points(at, np.sqrt(_means(residual**2, np.ones(len(mean)), group)), are_groups=True)
        overall = float(np.sqrt(np.mean(residual**2)))
        multiplies = self.target.loss.link == "log"
        log = "x" if multiplies else ""
        predicted, observed = (f"{word} {self.target.title}" for word in ("predicted", "observed"))
        by_group = self._observed(at, group)
        both_log = "xy" if multiplies and by_group.low is not None and (by_group.low > 0).all() else ""
        charts: list[Chart] = [
            Check(predicted, observed, groups={"": by_group}, expected=(0, 1), log_axes=both_log),
            Check(predicted, name, Points(mean[dots], residual[dots]), expected=(0, 0), log_axes=log),
            Check(
                predicted, f"root mean square {name}", None, {"": spread}, (overall, 0), log, from_zero=True
            ),
        ]
        # The residuals of counts and costs are not meant to be normal.
        return [*charts, _normal_quantiles(residual)] if self._is_of_residual else charts

    def _observed(self, predicted: Floats, group: Ints) -> Points:
        """What the loss aims at in each group, such as y's mean or a quantile, with a 95% band."""
        y = self.rows.y
        weight = self.rows.weight
        loss = self.target.loss.unlinked
        if not self._is_of_residual:
            observed = _means(y, weight, group)
            se = _standard_errors(weight * (y - observed[group]), weight, group)
            factor = np.exp(_Z * se / np.where(observed > 0, observed, 1))
            upper = np.minimum(observed * factor, loss.highest)
            return Points(predicted, observed, True, observed / factor, upper)
        members = [group == one for one in range(len(predicted))]
        values = self.target.loss.unlinked_values(self.link_values)
        shift = np.concatenate([loss.start(y[rows], weight[rows], values[rows]) for rows in members])
        gradient, curvature = loss.derivatives(y, values + shift[group])
        observed = predicted + shift
        margin = _Z * _standard_errors(weight * gradient, weight * curvature, group)
        return Points(predicted, observed, True, observed - margin, observed + margin)

    def reliability(self, output: int | None) -> Check:
        """How often a class occurs among rows of about the same predicted probability."""
        classes = self.target.classes
        probability = self.mean
        by_code = dict(enumerate(probability.T)) if self.target.means else {1: probability}
        codes = list(by_code) if output is None else [output]
        weight = self.rows.weight
        outcomes: dict[str, tuple[np.ndarray, ...]]
        outcomes = {classes[code]: (by_code[code], self.rows.y == code, weight) for code in codes}
        subject = self.target.subject(output) if len(codes) == 1 else "the class"
        if len(codes) > _MAX_CURVES:
            outcomes = {"": tuple(map(np.concatenate, zip(*outcomes.values(), strict=True)))}
            subject = f"a class (all {len(codes):,} pooled)"
        groups = {label: _frequencies(*columns) for label, columns in outcomes.items()}
        return Check(f"predicted probability of {subject}", "observed share", groups=groups, expected=(0, 1))


def _frequencies(probability: Floats, occurs: np.ndarray, weight: Floats) -> Points:
    """With Wilson's 95% band."""
    # Most rows of a rare class have a probability near zero, so groups share out the variance too.
    variance = probability * (1 - probability)
    group = _groups(probability, weight * (variance + variance.mean() / 2 + 1e-12), _MAX_GROUPS // 2)
    share = _means(occurs, weight, group)
    pull = _Z**2 * np.bincount(group, weight**2) / np.bincount(group, weight) ** 2
    centre, margin = share + pull / 2, np.sqrt(pull * (share * (1 - share) + pull / 4))
    low, high = (centre - margin) / (1 + pull), (centre + margin) / (1 + pull)
    return Points(_means(probability, weight, group), share, True, low, high)


def _normal_quantiles(residual: Floats) -> Check:
    ordered = np.sort(residual)
    count = len(residual)
    normal = ndtri((np.arange(count) + 0.5) / count)
    # The tails matter most, so dots are spread along the line and not over the rows.
    dots = np.unique(np.searchsorted(normal, np.linspace(normal[0], normal[-1], _MAX_DOTS)))
    lower, upper = np.quantile(residual, [0.25, 0.75])
    line = ((lower + upper) / 2, (upper - lower) / (2 * ndtri(0.75)))
    return Check("normal quantile", "residual", Points(normal[dots], ordered[dots]), expected=line)


def _evenly(count: int) -> Ints:
    return np.linspace(0, count - 1, min(count, _MAX_DOTS)).astype(np.int64)


def _ties(values: Floats) -> Ints:
    return np.unique(values, return_inverse=True)[1]


def _groups(values: Floats, weight: Floats, most: int) -> Ints:
    """Each row's group, among groups of about equal weight. Ties stay together, and gaps form the last."""
    count = np.clip(len(values) // _GROUP_ROWS, 1, most)
    tie = _ties(values)
    total = np.bincount(tie, weight)
    middle = (np.cumsum(total) - total / 2) / total.sum()
    return _ties(np.where(np.isnan(values), count + 1, np.floor(middle * count)[tie]))


def _means(values: np.ndarray, weight: Floats, group: Ints) -> Floats:
    return np.bincount(group, weight * values) / np.bincount(group, weight)


def _standard_errors(gradient: Floats, curvature: Floats, group: Ints) -> Floats:
    """The sandwich estimate for each group's own constant."""
    return np.sqrt(np.bincount(group, gradient**2)) / np.bincount(group, curvature)
