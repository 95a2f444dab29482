"""The view of a sum of tables that has a posterior: terms with bands, evidence and edits."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd

from dmmi._precision import beside_special
from dmmi._types import Floats, Ints
from dmmi.data.names import term_names
from dmmi.data.table import Feature, Table
from dmmi.losses import SplineLinked
from dmmi.report._charts import Band, Chart, Quantity, Shape
from dmmi.report._cycles import over_one_period, unwrap
from dmmi.report._distributions import Distributions, Histograms, Sample
from dmmi.report._names import listing, number, shorten
from dmmi.report._scale import Scale
from dmmi.report._term_view import TermModel, TermView, leading_pairs
from dmmi.report._view import DIRECTIONS, features_of
from dmmi.terms import Axis, Term, TermSum

# A move against a curve's direction that is within this share of its range does not count.
_WIGGLE = 0.05
_TAIL = 0.005
_LINK_CELLS = 2_000_000
_WORTH_A_LINK = 0.01
_REFERENCE_WIDTH = 40
_STEP_WIDTH = 1e-6  # of a range: a point so near its end makes a line through the points a step
_LINE_POINTS = 5  # on its ends alone, a line that was clipped looks like one that was scaled


class TermNotes(Protocol):
    shape: str
    dof: float
    evidence: float
    is_minor: bool
    is_kept: bool
    fixed: tuple[float, ...]


class Score(Protocol):
    error: float
    share_explained: float | None
    method: str
    link_gain: float


class Edit(Protocol):
    action: str
    features: tuple[int, ...]
    detail: str


class EffectModel(TermModel, Protocol):
    sums: Sequence[TermSum]
    """One for each output."""
    notes: Sequence[TermNotes]
    monotone: Ints
    """Each feature's guaranteed direction, or 0."""
    score: Score | None
    group_sd: tuple[tuple[Any, float], ...]
    edits: Sequence[Edit]
    p_values: Floats
    masses: Sequence[Floats]

    def effect(
        self, term: int, columns: Floats, reference: Floats | None = None
    ) -> tuple[Floats, Floats | None]:
        """A term's effect and its standard error, which an edited term lacks."""

    def multiplier(self, coverage: float) -> float:
        """How many standard errors a band reaches to each side."""

    def simultaneous_multiplier(
        self, coverage: float, term: int, columns: Floats, reference: Floats | None
    ) -> float: ...


class EffectView(TermView):
    model: EffectModel

    own_kinds = ("term", "link")
    summary_guide = (
        "Importance is a term's standard deviation over the training rows, on the scale on which the terms "
        "add. The degrees of freedom (dof) say how flexible it is: a straight line has 1. Evidence is the "
        "log of the Bayes factor for the term, given the others: above 3 is strong. A kept or an edited "
        "term has none, nor one that two models share. A kept term has a p-value, for the hypothesis that "
        "it is zero."
    )

    @staticmethod
    def describe_rows(table: Table, model: Any) -> Distributions:
        terms = zip(model.terms, model.notes, strict=True)
        mapped = features_of([features for features, notes in terms if notes.shape == "surface"])
        sample = Sample.of(table, features_of(model.terms))
        pairs = leading_pairs(model.terms)
        histograms = sample.feature_histograms(table.features, pairs, _finest_axes(model), linear=mapped)
        if not isinstance(model.loss, SplineLinked):
            return Distributions(histograms, Histograms.join({}, {}))
        rows = table.sample(max(1000, _LINK_CELLS // len(table.features)))
        sums = model.predict_link(rows.X) + (0.0 if rows.offset is None else rows.offset)
        ends = np.array([[sums.min(), sums.max()]])
        return Distributions(histograms, Sample({0: sums}, rows.weight).index_histograms(ends))

    def chart(self, kind: str, of: Any) -> Chart:
        return self._link() if kind == "link" else super().chart(kind, of)

    def structure_charts(self) -> list[Chart]:
        return [self._link()] if isinstance(self.loss, SplineLinked) else []

    def _link(self) -> Shape:
        if self.target.classes:
            raise ValueError('plot("link") is for regressors. A classifier\'s terms add up to log odds.')
        histogram = self.distributions.indices.of(0)
        if not len(histogram.centres):
            reach = 2 * np.linalg.norm(self.model.term_importances) or 1.0
            low, high = self.model.sums[0].intercept + reach * np.array([-1.0, 1.0])
        else:
            low, high = histogram.centres[[0, -1]] + histogram.widths[[0, -1]] * np.array([-0.5, 0.5])
        name = "sum of the terms"
        scale = Scale(name, Feature(name, "number", mean=np.nan, sd=np.nan, low=low, high=high), histogram)
        return Shape([scale], lambda sums: self.loss.mean(sums[:, 0]), Quantity(self.target.title))

    @cached_property
    def _axes(self) -> dict[int, Axis]:
        return _finest_axes(self.model)

    @cached_property
    def minor_parts(self) -> list[int]:
        return [part for part, note in enumerate(self.model.notes) if note.is_minor]

    def term(self, part: int) -> Term:
        return self.model.sums[0].terms[part]

    def points_of(self, axis: Axis) -> Floats:
        """The knots, as values of the feature. A line also has evenly spaced points between its two."""
        feature = self.schema.features[axis.feature]
        if axis.cycle:
            return unwrap(feature, axis.cycle, axis.knots)
        widest_variance = (feature.mean - feature.low) * (feature.high - feature.mean)
        has_two_values = np.isclose(feature.sd**2, widest_variance, atol=0)
        if axis.is_stepped or len(axis.knots) != 2 or feature.has_levels or has_two_values:
            return beside_special(axis.knots, axis.special)
        return beside_special(np.linspace(axis.knots[0], axis.knots[1], _LINE_POINTS), axis.special)

    def scale(self, feature: int) -> Scale:
        scale = super().scale(feature)
        axis = self._axes[feature]
        if axis.cycle is None:
            ends = axis.edges[1:] - _STEP_WIDTH * np.diff(axis.knots) if axis.ranged else np.empty(0)
            knots = beside_special(np.union1d(scale.knots, ends), axis.special)
            return replace(scale, knots=knots, as_levels=axis.discrete)
        knots = unwrap(scale.feature, axis.cycle, scale.knots)
        return replace(
            scale, feature=over_one_period(scale.feature, axis.cycle), knots=knots, cycle=axis.cycle
        )

    def ranges(self, feature: int) -> Axis | None:
        axis = self._axes[feature]
        if not axis.ranged:
            return None
        axes = [each for term in self.model.sums[0].terms for each in term.axes if each.feature == feature]
        cuts = np.unique(np.concatenate([each.knots[1:] for each in axes]))
        return Axis.of_ranges(feature, cuts, axis.knots[0], axis.special)

    def slot_shares(self, feature: int) -> Floats:
        number = next(number for number, term in enumerate(self.model.terms) if feature in term)
        mass = np.moveaxis(self.model.masses[number], self.model.terms[number].index(feature), 0)
        return mass.reshape(len(mass), -1).sum(axis=1, dtype=np.float64)

    def summary(self) -> pd.DataFrame:
        summary = super().summary()
        notes = self.model.notes
        summary["shape"] = np.array([note.shape for note in notes], dtype=object)
        summary["direction"] = np.array([self._direction(part) for part in range(len(notes))], dtype=object)
        summary["dof"] = np.array([note.dof for note in notes], dtype=float)
        summary["evidence"] = np.array([note.evidence for note in notes], dtype=float)
        summary["p_value"] = self.model.p_values.copy()
        summary["minor"] = np.array([note.is_minor for note in notes], dtype=bool)
        summary.attrs = {heading.lower(): text for heading, text in self.notes().items()}
        return summary

    def _direction(self, part: int) -> str:
        """Of a main effect whose feature has an order. Any other term has none."""
        term = self.term(part)
        axis = term.axes[0]
        if len(term.axes) > 1 or axis.cycle or self.target.outputs:
            return ""
        if imposed := self.model.monotone[axis.feature]:
            return DIRECTIONS[int(imposed)]
        scale = self.scale(axis.feature)
        if scale.feature.kind == "levels" or (scale.as_levels and scale.feature.kind == "number"):
            return ""
        # What a curve does on its way to a few outliers says little of it.
        low, high = scale.quantiles(np.array([_TAIL, 1 - _TAIL]))
        at = scale.centres if scale.is_discrete else beside_special(axis.knots.clip(low, high), axis.special)
        return direction_of(term.at(at[:, np.newaxis]))

    def notes(self) -> dict[str, str]:
        model = self.model
        notes = {"Rows": f"{self.n_rows:,}", "Loss": self.target.loss_text, "Score": self._score()}
        if isinstance(self.loss, SplineLinked):
            notes["Link"] = f"learned, with {self.loss.dof:.1f} dof and evidence {self.loss.evidence:,.1f}"
        elif model.score and model.score.link_gain > _WORTH_A_LINK:
            notes["Link"] = (
                f'link="learned" would cut the error, probably by over {model.score.link_gain:.0%}'
            )
        if model.group_sd:
            notes["Groups"] = "random intercepts of standard deviation " + ", ".join(
                f"{number(spread, 3)} ({name})" for name, spread in model.group_sd
            )
        if model.monotone.any():
            signs = zip(self.names, model.monotone.tolist(), strict=True)
            notes["Monotone"] = ", ".join(f"{name} {DIRECTIONS[sign]}" for name, sign in signs if sign)
        terms = zip(self.part_names, model.notes, strict=True)
        if kept := [name for name, note in terms if note.is_kept]:
            notes["Kept"] = ", ".join(kept)
        if fixed := [self._fixed_text(part) for part, note in enumerate(model.notes) if note.fixed]:
            notes["Fixed"] = "; ".join(fixed)
        if model.edits:
            notes["Edits"] = "; ".join(map(self._edit_text, model.edits))
        return notes

    def _edit_text(self, edit: Edit) -> str:
        (term,) = term_names(self.schema, [edit.features])
        return " ".join(words for words in (edit.action, term, edit.detail) if words)

    def _fixed_text(self, part: int) -> str:
        scale = self.scale(self.parts[part][0])
        return f"{scale.name} at {listing([scale.text(knot) for knot in self.model.notes[part].fixed])}"

    def _score(self) -> str:
        score = self.model.score
        if score is None:
            return (
                "none, since the model was edited" if self.model.edits else "none: no row could be held out"
            )
        text = f"{self.loss.score_name} {number(score.error)} out of sample ({score.method})"
        if score.share_explained is None:
            return text
        return f"{text}; {score.share_explained:.1%} explained"

    def _effect(self, part: int, order: Sequence[int]) -> Shape:
        """A term within a group, with its band."""
        shape = self._shape(part, order)
        coverage = self.options.coverage
        is_surface = self.model.notes[part].shape == "surface"
        sides = zip(order, shape.scales, strict=True)
        scales = [
            _as_continuous(scale) if is_surface or self._axes[j].ranged else scale for j, scale in sides
        ]
        shape = replace(shape, scales=tuple(scales))
        reference = self.options.reference
        if reference:
            name = f"{shape.quantity.name}, against {shorten(reference.text, _REFERENCE_WIDTH)}"
            shape = replace(shape, quantity=replace(shape.quantity, name=name))

        def estimate(place: int, factor: float) -> Any:
            def function(columns: Floats) -> Any:
                base = reference.rows(self.parts[part], columns) if reference else None
                estimates: Any = self.model.effect(part, columns, base)
                return factor * estimates[place]

            return self._reordered(function, part, order)

        has_se = self.model.effect(part, np.zeros((1, len(order))))[1] is not None
        band = Band(coverage, estimate(1, self.model.multiplier(coverage))) if coverage and has_se else None
        is_minor = self.model.notes[part].is_minor
        return replace(shape, function=estimate(0, 1.0), band=band, is_surface=is_surface, is_minor=is_minor)


def _as_continuous(scale: Scale) -> Scale:
    """A surface or a range has values between a number's own, however few those are."""
    return scale if scale.has_levels else replace(scale, histogram=scale.histogram.as_bins())


def _finest_axes(model: EffectModel) -> dict[int, Axis]:
    """For each feature in use, its axis with the most knots."""
    axes = [axis for term in model.sums[0].terms for axis in term.axes]
    return {axis.feature: axis for axis in sorted(axes, key=lambda axis: axis.size)}


def direction_of(values: Floats) -> str:
    """How a curve runs through these values, in words."""
    if not len(values) or not np.ptp(values):
        return "flat"

    def rises(part: Floats) -> bool:
        return bool((np.maximum.accumulate(part) - part).max() <= _WIGGLE * np.ptp(values))

    if rises(values) or rises(-values):
        return "increasing" if rises(values) else "decreasing"
    for signed, words in (values, "up, then down"), (-values, "down, then up"):
        peak = signed.argmax()
        if rises(signed[: peak + 1]) and rises(-signed[peak:]):
            return words
    return "mixed"
