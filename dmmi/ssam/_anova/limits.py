"""The sizes that the default fit refuses, and the bounds that leave something out of it."""

import math
from collections.abc import Iterator, Sequence

from dmmi.data.table import Table
from dmmi.ssam._anova.knots import Knots
from dmmi.ssam._anova.screening import strips
from dmmi.ssam._limits import refuse_if_too_large
from dmmi.ssam._settings import Settings

_MAX_FEATURES = 50_000
_MAX_GIVEN_PAIRS = 20_000


def check_size(table: Table, settings: Settings) -> None:
    n_features = len(table.features)
    if n_features > _MAX_FEATURES:
        raise ValueError(
            f"X has {n_features:,} features, and the limit is {_MAX_FEATURES:,}. Select some first."
        )
    pairs = sum(len(term) == 2 for term in settings.terms or ())
    if pairs > _MAX_GIVEN_PAIRS:
        raise ValueError(f"terms lists {pairs:,} pairs, and the limit is {_MAX_GIVEN_PAIRS:,}.")
    pairs = 60 if settings.terms is None else pairs
    columns = 200 * n_features + 5000 * pairs
    work_per_row = 6.0 * (n_features + 2 * pairs) + 500
    refuse_if_too_large(table, settings, columns, work_per_row, "Use fewer features")


def limits_reached(
    table: Table, settings: Settings, knots: Knots, terms: Sequence[tuple[int, ...]], stage: str
) -> Iterator[str]:
    """A message for each bound that left out levels or pairs, given the terms that the last stage kept."""
    pairs = [term for term in terms if len(term) == 2]
    allowed = range(len(table.features)) if settings.terms is None else {f for t in settings.terms for f in t}
    for feature in sorted(allowed):
        main = knots.main[feature]
        pair = knots.pair[feature]
        label = table.features[feature].label
        if main.levels_cut:
            yield (
                f"Only the {len(main.axis.knots):,} commonest of the {len(table.features[feature].levels):,} "
                f"levels of column {label!r} have an effect; the others add zero. Merge rare levels, or use "
                "AdditiveRegressor."
            )
        elif pair.levels_cut and any(feature in term for term in pairs):
            yield (
                f"Only the {len(pair.axis.knots):,} commonest levels of column {label!r} take part in its "
                "pairs; the others have a main effect alone. Merge rare levels if their pairs matter."
            )
    if settings.terms is not None or settings.order == 1:
        return
    n_features = sum(feature.sd > 0 for feature in table.features)
    tuning = settings.tuning
    # Before the reweighting, many pairs are kept that matter little.
    if stage == "reweighting" and tuning.screened_pairs <= len(pairs) < math.comb(n_features, 2):
        yield (
            f"The model kept {len(pairs)} pairs, about as many as the screening lets through, so others may "
            "matter too. List the pairs to try in terms, or use AdditiveRegressor."
        )
    n_leading = sum(map(len, strips(n_features, table.n_rows, tuning)))
    if n_leading < n_features - 1:
        yield (
            f"X has too many pairs to screen, so those among its {n_features - n_leading:,} weakest features "
            "were not tried. List the pairs to try in terms, or set order=1."
        )
