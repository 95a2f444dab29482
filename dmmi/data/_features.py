"""What is known of each column, and how a parameter's names and positions find features and terms."""

from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import numpy as np

from dmmi._parameters import is_integer
from dmmi._records import record
from dmmi._types import Floats


@record("feature")
class Feature:
    """One column of X, or y. Statistics are weighted, over the rows that have a value."""

    label: Any
    """The column's name, or its position where the input had no names."""
    kind: str
    """"number", "boolean", "datetime", "timedelta", "ordered" (levels with an order) or "levels"."""
    mean: float
    sd: float
    """With ddof 0. Exactly 0 for a constant column."""
    low: float
    high: float
    missing: float = 0.0
    """The share of the weight whose value is missing."""
    levels: tuple[Any, ...] = ()
    """For "ordered" and "levels", which class labels are too: the label of each code."""
    units: str | None = None
    zone: str | None = None
    """The time zone of datetimes that had one. They are encoded as seconds since 1970 in UTC."""
    calendar: str | None = None
    """For datetimes that count their seconds on a model calendar: "noleap", "all_leap" or "360_day"."""

    @property
    def has_levels(self) -> bool:
        return self.kind in ("ordered", "levels")

    @property
    def scale(self) -> float:
        """The unit of standardised values: the standard deviation, or 1 for a constant column."""
        return self.sd or 1.0

    def standardise(self, values: Floats) -> Floats:
        return (values - self.mean) / self.scale

    def unstandardise(self, values: Floats) -> Floats:
        return self.mean + self.scale * values


class FeatureLookup:
    """Finds what a parameter names, for a table and a schema alike. `parameter` is for messages."""

    features: tuple[Feature, ...]

    if TYPE_CHECKING:

        @property
        def has_positions(self) -> bool:
            """Whether the user chose the features' order."""

    @property
    def labels(self) -> list[Any]:
        return [feature.label for feature in self.features]

    def check_positions(self, parameter: str) -> None:
        """To be called where a parameter gives a feature by its position."""
        if not self.has_positions:
            raise ValueError(
                f"{parameter} gives features by position, but a Dataset's variables have no order. "
                "Give them by name."
            )

    def find_feature(self, key: Any, parameter: str) -> int:
        """The position of the feature that has this label, or else this position."""
        if (place := self._labelled(key)) is not None:
            return place
        if is_integer(key) and 0 <= key < len(self.features):
            self.check_positions(parameter)
            return int(key)
        raise ValueError(f"{parameter} names {key!r}, which is not a feature of X.{self._hint(key)}")

    def find_term(self, term: Any, parameter: str) -> tuple[int, ...]:
        """The positions of a term's features, in the order given.

        A term is one feature, several, or a name as reports write it, such as "age × sex".
        """
        places = tuple(self.find_feature(key, parameter) for key in self._members(term))
        if not places or len(set(places)) < len(places):
            raise ValueError(f"Each term of {parameter} needs one or more distinct features; got {term!r}.")
        return places

    def find_terms(self, terms: Iterable[Any], parameter: str) -> tuple[tuple[int, ...], ...]:
        """The distinct terms, sorted, each as ascending positions."""
        return tuple(sorted({tuple(sorted(self.find_term(term, parameter))) for term in terms}))

    def _members(self, term: Any) -> list[Any]:
        if self._labelled(term) is not None or not np.iterable(term):
            return [term]
        return term.split(" × ") if isinstance(term, str) else list(term)

    def _labelled(self, key: Any) -> int | None:
        labels = self.labels
        with suppress(ValueError, TypeError):  # not a label, or an array
            hash(key)
            return labels.index(key.item() if isinstance(key, np.generic) else key)
        if isinstance(key, str) and labels == list(range(len(labels))):
            return {f"x{place}": place for place in labels}.get(key)  # as reports name them
        return None

    def _hint(self, key: Any) -> str:
        labels = self.labels
        if labels == list(range(len(labels))):
            return f" X has no column names, so use positions from 0 to {len(labels) - 1}."
        close = get_close_matches(str(key), [str(label) for label in labels], n=1)
        return f" Did you mean {close[0]!r}?" if close else ""
