"""The distribution of a share. On the arcsine scale, its noise hardly depends on its mean."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dmmi._records import record
from dmmi._types import Floats
from dmmi.intervals._distributions import Observed, Quantile, Shifted, fit_shifted


@record("intervals.shares")
class Shares:
    angles: Shifted

    def given(self, columns: Floats) -> Callable[[Floats], Quantile]:
        angle = self.angles.given(_with_angles(columns))

        def quantile(shares: Floats) -> Quantile:
            return Quantile(np.sin(angle(shares).value.clip(0, np.pi / 2)) ** 2, shares, shares)

        return quantile


def fit_shares(rows: Observed) -> tuple[Shares, Quantile]:
    """The distribution, and where the rows' own y lie in it."""
    as_angles = replace(
        rows, columns=_with_angles(rows.columns), fitted=_angle(rows.fitted), y=_angle(rows.y)
    )
    angles, places = fit_shifted(as_angles)
    return Shares(angles), places._replace(value=rows.y)


def _angle(share: Floats) -> Floats:
    return np.arcsin(np.sqrt(share))


def _with_angles(columns: Floats) -> Floats:
    return np.column_stack([columns[:, :-1], _angle(columns[:, -1])])
