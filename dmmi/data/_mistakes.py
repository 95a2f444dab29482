"""Finding training data that can be used, but that are unlikely to be what the user meant.

`benchmarks/shared/false_alarms.py` counts how often these rules fire on clean tables.
"""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from dmmi._precision import without_special
from dmmi._types import Floats, Ints
from dmmi.data._describe import MAX_LEVELS
from dmmi.data._labels import listing, name_columns
from dmmi.data._schema import Feature, Schema, suggest_coords
from dmmi.data.table import Chunk, Table
from dmmi.exceptions import DataWarning, DmmiWarning, LevelsWarning, LimitWarning, OutlierWarning, warn

Finding = tuple[type[DmmiWarning], str | None]

_SENTENCES_SHOWN = 5
_SAMPLE_ROWS, _SAMPLE_CELLS = 5000, 2_000_000

# Levels are too thin to learn from where so many of them average fewer rows than this.
_THIN_LEVELS, _ROWS_A_LEVEL = 20, 3
_MANY_LEVELS = 30
# Digits and their separators, between signs, brackets or a currency, and perhaps a short unit.
_NUMBER = re.compile(r"\W{0,3}\d[\d.,'\s]{0,30}([eE][-+]?\d+)?\W{0,2}(\s[^\d\s]{1,4})?")
_DAYS = (
    r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d",
    r"\d\d?[- ][A-Za-z]{3,9}[- ]\d\d(\d\d)?|[A-Za-z]{3,9}\.? \d\d?, \d{4}",
)
_DATE = re.compile(rf"({'|'.join(_DAYS)})([ T].*)?")

# Values stand apart where a gap of so many times the range of all others lies between. A value that
# recurs needs less, since a long tail does not repeat itself, and less still if it is the only negative one.
_OUTLIER_GAP, _CODE_GAP, _NEGATIVE_CODE_GAP = 6.0, 3.0, 0.5
_CODE_ROWS, _CODE_SHARE = 5, 0.005
# Fewer other values than this tell little of a range, so the gap must be this many times as wide.
_FEW_VALUES = 5


def warn_of_mistakes(table: Table, schema: Schema, is_robust: bool = False) -> None:
    """Give one warning of each class that the training table calls for.

    `is_robust` says that the loss is not led by outliers of y.
    """
    sample = table.sample(min(_SAMPLE_ROWS, max(200, _SAMPLE_CELLS // len(table.features))))
    sentences = defaultdict(list)
    for category, sentence in _findings(table, schema, sample, is_robust):
        if sentence:
            sentences[category].append(sentence)
    for category, found in sentences.items():
        more = len(found) - _SENTENCES_SHOWN
        warn(" ".join(found[:_SENTENCES_SHOWN]) + (f" And {more:,} more such." if more > 0 else ""), category)


def _findings(table: Table, schema: Schema, sample: Chunk, is_robust: bool) -> Iterator[Finding]:
    yield LimitWarning, _identifiers(schema)
    yield DataWarning, _blank(table)
    if not (is_robust or table.target.has_levels):
        yield OutlierWarning, _outlier(table, sample, None)
    for j, feature in enumerate(table.features):
        yield DataWarning, _copy_of_y(feature, table.target)
        if feature.kind == "levels":
            yield (
                LevelsWarning,
                _misread(feature) or _thin(feature, table.effective_rows) or _misspelt(feature),
            )
        elif not feature.has_levels:
            code = _missing_value_code(feature, without_special(sample.X[:, j], feature.special))
            # The models that take missing values read a feature by its ranks, which one row cannot upset.
            yield OutlierWarning, code if code or schema.accepts.missing else _outlier(table, sample, j)


def why_empty(table: Table, advice: str | None) -> str:
    """Why a fit may have selected nothing. `advice` is the estimator's own."""
    if table.target.sd == 0:
        return "y has the same value in every row."
    if table.target.levels and table.target.sd < 1e-9:
        return "One class has all the weight. Check class_weight."
    if not any(feature.sd or 0 < feature.missing < 1 for feature in table.features):
        advice = "No column of X varies."
    advice = advice or (
        f"In these {table.n_rows:,} rows, none predicted y clearly better than a constant does. "
        "Check that X and y are in the same order, or add rows or features."
    )
    return advice + suggest_coords(table.spare_coords)


def _identifiers(schema: Schema) -> str | None:
    if not schema.ignored:
        return None
    return (
        f"The model ignores the {name_columns([schema.labels[j] for j in schema.ignored])} of X: with more "
        f"than {MAX_LEVELS:,} distinct labels, a column is taken for an identifier. "
        "Group its rare levels to use it."
    )


def _blank(table: Table) -> str | None:
    blank = [feature.label for feature in table.features if feature.missing == 1]
    return (
        f"X has no value in the {name_columns(blank)}. Check how X was read, or drop it." if blank else None
    )


def _copy_of_y(feature: Feature, target: Feature) -> str | None:
    is_alike = (feature.label, feature.low, feature.high) == (target.label, target.low, target.high)
    if not (is_alike and math.isclose(feature.mean, target.mean) and math.isclose(feature.sd, target.sd)):
        return None
    return (
        f"Column {feature.label!r} of X appears to be y itself, so the model will only copy it. "
        f"Drop it from X, or pass y={feature.label!r}."
    )


def _misread(feature: Feature) -> str | None:
    """Numbers and dates that arrive as text, as from a CSV file with one odd cell, make poor levels."""
    text = [level for level in feature.levels if isinstance(level, str)]
    if text and isinstance(feature.levels[0], int | float):
        return (
            f"Column {feature.label!r} of X mixes numbers with text ({listing(text)}), so each value is a "
            'level. If the text marks missing values, convert the column with pd.to_numeric(errors="coerce").'
        )
    # Nothing but digits is a code, such as a postcode, and is meant as a level.
    if len(text) < _MANY_LEVELS or all(map(str.isdigit, text)):
        return None
    for found, pattern, way in (("dates", _DATE, "pd.to_datetime"), ("numbers", _NUMBER, "pd.to_numeric")):
        odd = [level for level in text if not pattern.fullmatch(level)]
        if len(odd) <= 0.1 * len(text):
            example = f"perhaps because of {listing(odd)}" if odd else f"such as {text[0]!r}"
            return (
                f"Column {feature.label!r} of X holds {found} as text, {example}, so each of its "
                f"{len(feature.levels):,} values is a level of its own. To use their order, convert it, as "
                f"with {way}."
            )
    return None


def _thin(feature: Feature, n_rows: float) -> str | None:
    n_levels = len(feature.levels)
    n_rows = n_rows * (1 - feature.missing)
    if n_levels < _THIN_LEVELS or n_rows >= _ROWS_A_LEVEL * n_levels:
        return None
    return (
        f"Column {feature.label!r} of X has {n_levels:,} levels, such as {feature.levels[0]!r}, in "
        f"{n_rows:,.0f} rows: too few rows a level to learn from. If it holds numbers or dates, convert it. "
        "Otherwise group its levels, or drop it."
    )


def _misspelt(feature: Feature) -> str | None:
    spellings = defaultdict(list)
    for level in feature.levels:
        if isinstance(level, str):
            spellings[" ".join(unicodedata.normalize("NFKC", level).casefold().split())].append(level)
    if not (alike := [levels for levels in spellings.values() if len(levels) > 1]):
        return None
    return (
        f"Column {feature.label!r} of X has levels that differ only in case or spaces, such as "
        f"{listing(alike[0])}. If they mean the same, merge them, as with .str.strip().str.lower()."
    )


def _apart(feature: Feature, values: Floats, gap: float, most: int) -> Floats:
    """The distinct values, at most `most` from each end, that a wide gap parts from all others."""
    distinct = np.unique(np.append(values[~np.isnan(values)], [feature.low, feature.high]))
    # The range of the others is taken without the far end too, which may stand apart itself.
    trimmed = 0 if len(distinct) < _FEW_VALUES + 2 else min(most, 1 + len(distinct) // 20)
    found = []
    for inward in (distinct, distinct[::-1]):
        inward = inward[: len(inward) - trimmed]
        counts = np.arange(1, min(most, len(inward) // 2, len(inward) - 2) + 1)
        gaps = np.abs(inward[counts] - inward[counts - 1])
        ranges = np.abs(inward[-1] - inward[counts])
        needed = gap * np.where(len(inward) - counts < _FEW_VALUES, _FEW_VALUES, 1)
        found.append(inward[: counts[gaps / needed > ranges].max(initial=0)])
    return np.concatenate(found)


def _missing_value_code(feature: Feature, values: Floats) -> str | None:
    # A survey may have several codes side by side, such as 98 and 99.
    suspects = [*_apart(feature, values, _CODE_GAP, 1), *_apart(feature, values, _OUTLIER_GAP, 3)]
    if feature.low < 0 and np.all(values[values < 0] == feature.low):
        suspects += [value for value in _apart(feature, values, _NEGATIVE_CODE_GAP, 1) if value < 0]
    for value in suspects:
        if (count := np.count_nonzero(values == value)) >= max(_CODE_ROWS, _CODE_SHARE * len(values)):
            return (
                f"Column {feature.label!r} of X is {feature.text(value)} in {count / len(values):.1%} of the "
                "rows, far from all its other values. If that marks a missing value, replace it with NaN."
            )
    return None


def _outlier(table: Table, sample: Chunk, j: int | None) -> str | None:
    """Of the feature `j`, or of y for None."""
    feature = table.target if j is None else table.features[j]
    far = _apart(feature, _column(sample, j), _OUTLIER_GAP, 2 + len(sample.y) // 50)
    if not len(far):
        return None
    value = float(far[np.abs(far - feature.mean).argmax()])
    row = np.concatenate(table.rows.map(_first_row, j, value))[0]
    if j is None:
        what = "y" if feature.label == "y" else f"y ({feature.label!r})"
        way = 'use AdditiveRegressor with loss="huber", or for a long tail "gamma" or "tweedie"'
    else:
        what, way = f"Column {feature.label!r} of X", "clip or transform the column"
    return (
        f"{what} is {feature.text(value)} in row {row}, so far from the other values that it may decide the "
        f"fit. If it is an error, correct it or drop the row. Otherwise {way}."
    )


def _column(chunk: Chunk, j: int | None) -> Floats:
    return chunk.y if j is None else chunk.X[:, j]


def _first_row(chunk: Chunk, j: int | None, value: float) -> Ints:
    return chunk.position[_column(chunk, j) == value][:1]
