"""The values at which a report shows one feature or index."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from dmmi._types import Floats
from dmmi.data.table import Feature
from dmmi.report._distributions import span_of
from dmmi.report._names import number

_TAIL_POINTS = 8


@dataclass(frozen=True)
class Scale:
    """A feature with its histogram. Values are encoded as in `Chunk.X` unless decoded."""

    name: str
    feature: Feature
    centres: Floats
    widths: Floats
    shares: Floats
    decode: Callable[[Floats], np.ndarray] = field(default=np.asarray)

    @staticmethod
    def of_range(name: str, low: float, high: float) -> "Scale":
        """A number of which only the range is known."""
        middle = (low + high) / 2
        feature = Feature(name, "number", middle, (high - low) / 2, low, high)
        return Scale(name, feature, np.array([middle]), np.array([high - low]), np.zeros(1))

    @property
    def is_discrete(self) -> bool:
        return not self.widths[0]

    @property
    def has_levels(self) -> bool:
        return self.feature.has_levels or self.feature.kind == "boolean"

    @property
    def has_missing(self) -> bool:
        return self.feature.missing > 0

    @property
    def span(self) -> tuple[float, float]:
        """The training range without its far outliers."""
        return span_of(self.feature, self.centres, self.widths)

    @property
    def typical(self) -> float:
        """The commonest level, or about the median."""
        if self.feature.kind in ("levels", "boolean"):
            return float(self.centres[self.shares.argmax()])
        total = np.cumsum(self.shares)
        if self.is_discrete:
            return float(self.centres[np.searchsorted(total, total[-1] / 2)])
        edges = np.append(self.centres - self.widths / 2, self.centres[-1] + self.widths[-1] / 2)
        return float(np.interp(total[-1] / 2, np.append(0, total), edges))

    def grid(self, size: int) -> Floats:
        """Every level or each of a few values, or else `size` even steps over the span."""
        return self.centres if self.is_discrete else np.unique(np.linspace(*self.span, size))

    def whole_grid(self, size: int) -> Floats:
        """`grid`, and a few points that reach the outliers."""
        if self.is_discrete:
            return self.centres
        (low, high), steps = self.span, np.geomspace(0.01, 1, _TAIL_POINTS)[:-1]
        tails = [low + (self.feature.low - low) * steps, high + (self.feature.high - high) * steps]
        return np.unique(np.concatenate([self.grid(size), *tails, [self.feature.low, self.feature.high]]))

    def text(self, value: float) -> str:
        """One value as a person would write it."""
        if np.isnan(value):
            return "missing"
        if self.has_levels and value < 0:
            return "unseen"
        (decoded,) = self.decode(np.array([value]))
        if self.feature.kind == "datetime":
            moment, span = pd.Timestamp(decoded), self.feature.high - self.feature.low
            return str(moment.date() if span > 60 * 86400 else moment.round("s")).removesuffix(" 00:00:00")
        if self.feature.kind == "timedelta":
            return str(pd.Timedelta(decoded).round("s" if abs(value) > 60 else "us"))
        return str(decoded) if self.has_levels else number(decoded)
