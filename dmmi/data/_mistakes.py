"""Warnings about columns that can be fitted, but are unlikely to be what the user meant."""

import math
import re
from collections.abc import Sequence
from typing import Any

from dmmi.data._labels import listing
from dmmi.data.table import Feature
from dmmi.exceptions import DataWarning, LevelsWarning, warn

_MANY_LEVELS = 30
# Digits and their separators, between signs, brackets or a currency, and perhaps a short unit.
_NUMBER = re.compile(r"\W{0,3}\d[\d.,'\s]{0,30}([eE][-+]?\d+)?\W{0,2}(\s[^\d\s]{1,4})?")
_DAYS = (
    r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d",
    r"\d\d?[- ][A-Za-z]{3,9}[- ]\d\d(\d\d)?|[A-Za-z]{3,9}\.? \d\d?, \d{4}",
)
_DATE = re.compile(rf"({'|'.join(_DAYS)})([ T].*)?")


def warn_if_misread(label: Any, levels: Sequence[Any]) -> None:
    """Numbers and dates that arrive as text, as from a CSV file with one odd cell, make poor levels."""
    text = [level for level in levels if isinstance(level, str)]
    if text and isinstance(levels[0], int | float):
        warn(
            f"Column {label!r} of X mixes numbers with text ({listing(text)}), so each value is a level. "
            'If the text marks missing values, convert the column with pd.to_numeric(errors="coerce").',
            LevelsWarning,
        )
    if len(text) < _MANY_LEVELS:
        return
    numbers = list(filter(_NUMBER.fullmatch, text))
    if len(dates := list(filter(_DATE.fullmatch, text))) >= 0.9 * len(text):
        found, example, way = "dates", dates[0], "pd.to_datetime"
    # Nothing but digits is a code, such as a postcode, and is meant as a level.
    elif len(numbers) >= 0.9 * len(text) and not all(map(str.isdigit, text)):
        found, example, way = "numbers", numbers[0], "pd.to_numeric"
    else:
        return
    warn(
        f"Column {label!r} of X holds {found} as text, such as {example!r}, so each of its {len(levels):,} "
        f"values is a level of its own. To use their order, convert it, as with {way}.",
        LevelsWarning,
    )


def warn_if_target(feature: Feature, target: Feature) -> None:
    is_alike = (feature.label, feature.low, feature.high) == (target.label, target.low, target.high)
    if is_alike and math.isclose(feature.mean, target.mean) and math.isclose(feature.sd, target.sd):
        warn(
            f"Column {feature.label!r} of X appears to be y itself, so the model will only copy it. "
            f"Drop it from X, or pass y={feature.label!r}.",
            DataWarning,
        )
