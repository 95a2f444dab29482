"""From the sums of the second pass to tables."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.metrics import auc, roc_curve

from dmmi._types import Floats
from dmmi.report._validate.sums import Plan, Sums

_Z = float(ndtri(0.975))
_LORENZ_POINTS = np.linspace(0, 1, 101)
_SCORES = ("loss", "explained", "gini", "auc", "ks", "brier", "accuracy", "mae")


@dataclass(frozen=True)
class Tables:
    plan: Plan
    sums: Sums
    classes: list[str]
    """The outputs' names, if there are several."""
    has_gini: bool
    """A Lorenz curve shares out y's total, which needs a y that is never negative."""

    def _by_class(self, table_of: Callable[[int], pd.DataFrame]) -> pd.DataFrame:
        if not self.classes:
            return table_of(0)
        return pd.concat({label: table_of(k) for k, label in enumerate(self.classes)}, names=["class"])

    def _comparison(self, amounts: Sums, output: int, index: pd.Index) -> pd.DataFrame:
        """Actual against expected, in the groups that have rows."""
        judge = self.plan.judge
        sums = pd.DataFrame(amounts, index)
        sums = sums[sums["rows"] > 0].copy()
        for name in ("actual", "against"):
            if f"{name}_tied" in sums:  # a row at its quantile may count on either side
                sums[name] = sums["expected"].clip(sums[name], sums[name] + sums[f"{name}_tied"])
        # Squared residuals follow uneven noise. The loss's own variance still holds where no event occurred.
        variance = np.maximum(sums.get("squares", 0.0), sums["variance"] * self._dispersion(output))
        margin = _Z * np.sqrt(variance)
        is_share = judge.is_share or not judge.loss.predicts_mean
        support = (0.0, 1.0) if is_share else (judge.loss.lowest, np.inf)
        table = pd.DataFrame({"rows": sums["rows"].astype(np.int64), "weight": sums["weight"]})
        table["actual"] = sums["actual"] / sums["weight"]
        table["lower"] = ((sums["actual"] - margin) / sums["weight"]).clip(*support)
        table["upper"] = ((sums["actual"] + margin) / sums["weight"]).clip(*support)
        table["expected"] = sums["expected"] / sums["weight"]
        if "against" in sums:
            table["against"] = sums["against"] / sums["weight"]
        table["ratio"] = (sums["actual"] / sums["expected"]).where(sums["expected"] > 0)
        return table.assign(actual_total=sums["actual"], expected_total=sums["expected"])

    def _dispersion(self, output: int) -> float:
        whole = self.sums["amounts"][None][output]
        if self.plan.judge.n_classes or "squares" not in whole or not whole["variance"][0]:
            return 1.0
        return float(whole["squares"][0] / whole["variance"][0])

    def _by_group(self, name: str | None, output: int) -> pd.DataFrame:
        labels = ["all"] if name is None else self.plan.groupings[name].names
        return self._comparison(self.sums["amounts"][name][output], output, pd.Index(labels, name="group"))

    def actual_expected(self) -> pd.DataFrame:
        def table_of(output: int) -> pd.DataFrame:
            tables = {name: self._by_group(name, output) for name in self.plan.groupings}
            return pd.concat(tables or {"": self._by_group(None, output)[:0]}, names=["feature"])

        return self._by_class(table_of)

    def lift(self, kind: str) -> pd.DataFrame:
        def table_of(output: int) -> pd.DataFrame:
            cuts = self.plan.lift_cuts[kind][output]
            groups = pd.RangeIndex(1, len(cuts) + 2, name="group")
            table = self._comparison(self.sums[kind][output], output, groups)
            table.insert(0, "from", pd.Series(np.r_[-np.inf, cuts], groups))
            if kind == "lift" and self.has_gini and self.plan.judge.loss.predicts_mean:
                total = table["actual_total"].sum() or np.nan
                table["lift"] = table["actual"] * table["weight"].sum() / total
                table["captured"] = table["actual_total"][::-1].cumsum() / total
            return table

        return self._by_class(table_of)

    def lorenz(self) -> pd.DataFrame | None:
        def table_of(output: int) -> pd.DataFrame:
            curves = {
                ("model", "against")[model]: np.interp(_LORENZ_POINTS, *_lorenz(*ranks[:, 0]))
                for (model, k), ranks in self.sums["ranks"][None].items()
                if k == output
            }
            return pd.DataFrame(curves, pd.Index(_LORENZ_POINTS.round(2), name="share"))

        return self._by_class(table_of) if self.has_gini else None

    def scores(self) -> pd.DataFrame:
        return pd.concat([self._scores(name) for name in self.plan.rank_cuts]).rename_axis("segment")

    def _scores(self, name: str | None) -> pd.DataFrame:
        table = self._by_group(name, 0)
        table = table[["rows", "weight", *([] if self.classes else ["actual", "expected", "ratio"])]]
        has_rows = self.sums["amounts"][name][0]["rows"] > 0
        errors = pd.DataFrame(self.sums["errors"][name])[has_rows].set_axis(table.index)
        means = errors.div(errors["weight"], axis=0)
        columns: dict[str, pd.Series] = {}
        for model, prefix in enumerate(["", "against_"][: 1 + bool(self.plan.judge.rival_roles)]):
            means[f"{prefix}explained"] = 1 - means[f"{prefix}loss"] / means["constant"].where(
                means["constant"] > 0
            )
            by_output = [
                ranks[:, has_rows] for (m, _), ranks in self.sums["ranks"][name].items() if m == model
            ]
            means = means.join(self._rankings(by_output).set_axis(table.index).add_prefix(prefix))
            columns |= {prefix + score: means[prefix + score] for score in _SCORES if prefix + score in means}
        table = table.assign(**columns)
        return table if name is None else table.rename(lambda group: f"{name}: {group}")

    def _rankings(self, by_output: list[Floats]) -> pd.DataFrame:
        """A row for each segment. Of several classes, the mean of each against the rest."""
        if self.plan.judge.is_share:
            area, ks = np.mean([list(map(_area_and_ks, *ranks)) for ranks in by_output], axis=0).T
            return pd.DataFrame({"gini": 2 * area - 1, "auc": area, "ks": ks})
        exposure, observed = by_output[0]
        if not self.has_gini:
            return pd.DataFrame(index=range(len(exposure)))
        return pd.DataFrame({"gini": [1 - 2 * auc(*curve) for curve in map(_lorenz, exposure, observed)]})


def _lorenz(exposure: Floats, observed: Floats) -> tuple[Floats, Floats]:
    """The shares of both that lie in the lowest rates."""
    across, up = (np.r_[0, np.cumsum(values[exposure > 0])] for values in (exposure, observed))
    return across / across[-1], up / (up[-1] or np.nan)


def _area_and_ks(weight: Floats, events: Floats) -> tuple[float, float]:
    """Each range of the rate is two weighted rows, one for either outcome."""
    both = np.r_[weight - events, events].clip(0)
    is_event, rank = np.divmod(np.flatnonzero(both), len(weight))
    if is_event.all() or not is_event.any():
        return np.nan, np.nan
    false, true, _ = roc_curve(is_event, rank, sample_weight=both[both > 0])
    return float(auc(false, true)), float(np.abs(true - false).max())
