"""What one panel of a figure shows, with no word of how it is drawn or of which model it came from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from dmmi._types import Bools, Floats, Ints
from dmmi.report._names import shorten
from dmmi.report._scale import Scale

Function = Callable[[Floats], Floats]

APART = ("(unseen)", "(missing)")
"""The labels of the groups that come after a column's values."""

_LARGEST_EXPONENT = 200.0


@dataclass(frozen=True)
class Quantity:
    """What a chart's values are."""

    name: str
    is_effect: bool = False
    """Whether zero means no effect."""
    multiplies: bool = False
    """Whether the values are logs, to be shown as the multipliers that they stand for."""

    def shown(self, values: Any) -> Any:
        return np.exp(np.clip(values, -_LARGEST_EXPONENT, _LARGEST_EXPONENT)) if self.multiplies else values


@dataclass(frozen=True)
class Band:
    coverage: float
    margin: Function
    """Half the band's width, as a function of the same rows as its shape's."""

    @property
    def name(self) -> str:
        return f"{100 * self.coverage:g}% band"


@dataclass(frozen=True)
class Points:
    x: Floats
    y: Floats
    are_groups: bool = False
    """Whether each stands for a group of rows, and not for one row."""
    low: Floats | None = None
    high: Floats | None = None


@dataclass(frozen=True)
class Shape:
    """A function of a few features or indices: a term, a calibration or the link."""

    scales: Sequence[Scale]
    function: Function
    """Of an array with a column for each scale. With `classes`, it gives a column for each of those."""
    quantity: Quantity
    held: Sequence[float] = ()
    """Where each argument stays while others vary."""
    occupied: Bools | None = None
    """Where the first two scales have training rows."""
    band: Band | None = None
    classes: Sequence[str] = ()
    residuals: Sequence[Points] = ()
    """Partial residuals, for each class if there are classes."""
    is_surface: bool = False
    """Whether its two scales are the coordinates of a map."""
    is_minor: bool = False

    def on(self, *axes: Floats) -> Floats:
        """The function at every combination of these values of its leading arguments."""
        return self._tabulate(self.function, axes)

    def margin_on(self, *axes: Floats) -> Floats | None:
        return None if self.band is None else self._tabulate(self.band.margin, axes)

    def _tabulate(self, function: Function, axes: Sequence[Floats]) -> Floats:
        values = function(combinations_of([*axes, *self.held[len(axes) :]]))
        return np.reshape(values, [*map(len, axes), *values.shape[1:]])

    def held_text(self, n_free: int, name_width: int = 1000) -> list[str]:
        pairs = zip(self.scales[n_free:], self.held[n_free:], strict=True)
        return [f"{shorten(scale.name, name_width)} = {scale.text(value)}" for scale, value in pairs]

    def of_class(self, place: int) -> "Shape":
        def wrap(function: Function, rows: Floats) -> Floats:
            return function(rows)[:, place]

        return self._wrapped(wrap, classes=(), residuals=self.residuals[place : place + 1])

    def fixing(self, place: int, value: float) -> "Shape":
        """The function of the other arguments, with this one at `value`."""

        def wrap(function: Function, rows: Floats) -> Floats:
            return function(np.insert(rows, place, value, axis=1))

        scales, held = ([*items[:place], *items[place + 1 :]] for items in (self.scales, self.held))
        return self._wrapped(wrap, scales=scales, held=held)

    def _wrapped(self, wrap: Callable[[Function, Floats], Floats], **changes: Any) -> "Shape":
        band = self.band and replace(self.band, margin=partial(wrap, self.band.margin))
        return replace(self, function=partial(wrap, self.function), band=band, **changes)


def combinations_of(axes: Sequence[Any]) -> Floats:
    """A row for every combination of one value from each axis. The last axis varies fastest."""
    return np.column_stack([axis.ravel() for axis in np.meshgrid(*axes, indexing="ij")])


@dataclass(frozen=True)
class Importances:
    parts: list[list[str]]
    """The names of each part's features, strongest part first."""
    sizes: Floats
    noun: str
    """What a part is: a term or a feature."""
    n_minor: int = 0
    """How many of the parts are minor. They come last."""


@dataclass(frozen=True)
class Loadings:
    features: list[str]
    directions: Ints
    by_index: dict[str, Floats]


@dataclass(frozen=True)
class Breakdown:
    """One row's prediction as a baseline plus parts, on the link's scale."""

    parts: list[dict[str, str]]
    """The name of each of a part's features, and the row's value of it."""
    sizes: Floats
    noun: str
    baseline_name: str
    baseline: float
    offset: float | None
    total: float
    """The baseline plus the offset and the parts, unless the model clips."""
    quantity: Quantity
    outcome: str | None
    """The prediction in words, if a link makes it differ from the total."""


@dataclass(frozen=True)
class Constant:
    """A model that uses no feature."""

    text: str


@dataclass(frozen=True)
class Check:
    """A comparison of predictions with what was observed."""

    x_name: str
    y_name: str
    rows: Points | None = None
    groups: dict[str, Points] = field(default_factory=dict)
    """By a label for the legend."""
    expected: tuple[float, float] | None = None
    """The intercept and slope of the line near which a good model's points lie."""
    log_axes: str = ""
    """"x", "xy" or neither."""
    from_zero: bool = False


@dataclass(frozen=True)
class Validation:
    """Held-out errors along a setting, with an entry for each candidate that a fit tried."""

    setting: str
    at: Floats
    error: Floats
    spread: Floats
    """The error's standard deviation over folds."""
    series: Sequence[str]
    """Each candidate's line."""
    chosen: Sequence[float]
    """One value of the setting, or one for each line in the order of their names."""
    is_penalty: bool = False
    """A penalty falls along a logarithmic axis. Any other setting is a count."""
    error_name: str = "mean squared error"

    @property
    def is_empty(self) -> bool:
        return not np.isfinite(self.error).any()

    @property
    def chosen_error(self) -> float | None:
        """The least error at the last choice, if a candidate was scored there."""
        fits = np.isfinite(self.error) & np.isclose(self.at, self.chosen[-1], atol=0)
        if len(self.chosen) > 1:
            fits &= np.array(self.series) == max(self.series)
        return float(self.error[fits].min()) if fits.any() else None


@dataclass(frozen=True)
class Series:
    """A value for each group. With a band it was observed, and is drawn as dots."""

    name: str
    values: Floats
    colour: int
    low: Floats | None = None
    high: Floats | None = None


@dataclass(frozen=True)
class Comparison:
    """A few series over the same groups of rows."""

    labels: list[str]
    x_name: str
    y_name: str
    series: list[Series]
    weight: Floats | None
    is_ordered: bool
    special: Sequence[str] = ()
    """The labels of special values."""


@dataclass(frozen=True)
class Bars:
    labels: list[str]
    values: dict[str, Floats]
    """By a label for the legend."""
    name: str
    noun: str
    limits: Sequence[float] = ()


Chart = Shape | Importances | Loadings | Breakdown | Constant | Check | Validation | Comparison | Bars
