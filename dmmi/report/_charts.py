"""What one panel of a figure shows, with no word of how it is drawn or of which model it came from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dmmi._types import Bools, Floats, Ints
from dmmi.report._names import shorten
from dmmi.report._scale import Scale


@dataclass(frozen=True)
class Shape:
    """A function of a few features or indices: a term, a calibration or the link."""

    scales: Sequence[Scale]
    function: Callable[[Floats], Floats]
    """Of an array with a column for each scale."""
    value_name: str
    held: Sequence[float] = ()
    """Where each argument stays while others vary."""
    occupied: Bools | None = None
    """Where the first two scales have training rows."""
    is_effect: bool = False
    """Whether zero means no effect."""

    def on(self, *axes: Floats) -> Floats:
        """The function at every combination of these values of its leading arguments."""
        points = np.meshgrid(*axes, *self.held[len(axes) :], indexing="ij")
        values = self.function(np.column_stack([axis.ravel() for axis in points]))
        return np.reshape(values, [len(axis) for axis in axes])

    def held_text(self, n_free: int, name_width: int = 1000) -> list[str]:
        pairs = zip(self.scales[n_free:], self.held[n_free:], strict=True)
        return [f"{shorten(scale.name, name_width)} = {scale.text(value)}" for scale, value in pairs]


@dataclass(frozen=True)
class Importances:
    parts: list[list[str]]
    """The names of each part's features, strongest part first."""
    sizes: Floats
    noun: str
    """What a part is: a term or a feature."""


@dataclass(frozen=True)
class Loadings:
    features: list[str]
    directions: Ints
    by_index: dict[str, Floats]


@dataclass(frozen=True)
class Breakdown:
    """One row's prediction as a baseline plus parts."""

    parts: list[dict[str, str]]
    """The name of each of a part's features, and the row's value of it."""
    sizes: Floats
    noun: str
    baseline_name: str
    baseline: float
    total: float
    """The baseline plus the parts, unless the model clips."""
    value_name: str


@dataclass(frozen=True)
class Constant:
    """A model that uses no feature."""

    target_name: str
    value: str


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


Chart = Shape | Importances | Loadings | Breakdown | Constant | Validation
