"""What the plots of a validation show."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dmmi.report._charts import Bars, Check, Comparison, Points, Series
from dmmi.report._names import number
from dmmi.report._validate.groups import Grouping
from dmmi.report._validate.outcomes import Judge
from dmmi.report._view import View

_MOST_CLASSES = 4
_ACTUAL_COLOUR = 5  # the model and its rival have the first two, in every chart
_USUAL_PSI_LIMITS = (0.1, 0.25)


@dataclass(frozen=True)
class Wording:
    """What charts and pages must know of the model."""

    quantity: str
    """What `actual` and `expected` are."""
    total: str
    """What a Lorenz curve shares out."""
    weight: str
    loss: str
    classes: list[str]
    """Empty unless there are three or more."""
    disagreement: str
    ordered: list[str]
    """The columns whose groups have an order."""
    is_quantile: bool
    special: dict[str, list[str]]
    """By column, the labels of its special values."""

    @staticmethod
    def of(view: View, judge: Judge, groupings: dict[str, Grouping]) -> "Wording":
        target = view.target
        has_exposure = judge.takes_exposure and view.schema.offset is not None
        quantity = f"{target.name} per exposure" if has_exposure else f"mean {target.title}"
        if not view.loss.predicts_mean:
            quantity = f"share of {target.name} below its prediction"
        elif target.classes:
            quantity = "share of the class" if target.means else f"share of {target.subject()}"
        return Wording(
            quantity,
            "the class" if target.means else target.subject(),
            "exposure" if has_exposure else "weight",
            view.loss.score_name,
            target.means,
            "model / against" if judge.compares_by_ratio else "model − against",
            [name for name, grouping in groupings.items() if grouping.is_ordered],
            not view.loss.predicts_mean,
            {name: grouping.labels[grouping.n_ordinary :] for name, grouping in groupings.items()},
        )


@dataclass(frozen=True)
class Charts:
    wording: Wording
    class_label: str | None = None

    def _by_class(self, table: pd.DataFrame) -> dict[str, pd.DataFrame]:
        if not self.wording.classes:
            return {"": table}
        shown = self.wording.classes[:_MOST_CLASSES] if self.class_label is None else [self.class_label]
        return {label: table.xs(label) for label in shown}

    def _named(self, text: str) -> str:
        """Says which classes are drawn."""
        if self.class_label is not None:
            return text.replace("the class", self.class_label)
        count = len(self.wording.classes)
        return f"{text} (first {_MOST_CLASSES} of {count:,})" if count > _MOST_CLASSES else text

    def _comparison(
        self, tables: dict[str, pd.DataFrame], x_name: str, is_ordered: bool = True
    ) -> Comparison:
        longest = max(tables.values(), key=len)
        series = []
        for colour, (label, table) in enumerate(tables.items()):
            values: Any = {name: column.to_numpy() for name, column in table.reindex(longest.index).items()}
            band = values["lower"], values["upper"]
            if len(tables) > 1:
                series += [
                    Series(label, values["actual"], colour, *band),
                    Series("", values["expected"], colour),
                ]
            else:
                series.append(Series("actual", values["actual"], _ACTUAL_COLOUR, *band))
                names = [name for name in ("expected", "against") if name in values]
                series += [Series(name, values[name], place) for place, name in enumerate(names)]
        y_name = self._named(self.wording.quantity) + ("" if len(tables) == 1 else " (dots are actual)")
        return Comparison(
            list(map(str, longest.index)), x_name, y_name, series, longest["weight"].to_numpy(), is_ordered
        )

    def actual_expected(self, table: pd.DataFrame, name: str) -> Comparison:
        tables = {label: one.xs(name) for label, one in self._by_class(table).items()}
        chart = self._comparison(tables, name, name in self.wording.ordered)
        return replace(chart, special=self.wording.special[name])

    def lift(self, table: pd.DataFrame) -> Comparison:
        return self._comparison(self._by_class(table), "group, by rising prediction")

    def double_lift(self, table: pd.DataFrame) -> Comparison:
        return self._comparison(self._by_class(table), f"group, by rising {self.wording.disagreement}")

    def calibration(self, lift: pd.DataFrame) -> Check:
        groups = {}
        for label, table in self._by_class(lift).items():
            expected, actual, lower, upper = table[["expected", "actual", "lower", "upper"]].to_numpy().T
            groups[label] = Points(expected, actual, True, lower, upper)
        quantity = self._named(self.wording.quantity)
        return Check(f"expected {quantity}", f"actual {quantity}", groups=groups, expected=(0, 1))

    def lorenz(self, table: pd.DataFrame) -> Check:
        by_class = self._by_class(table)
        curves = {label: one["model"] for label, one in by_class.items()}
        if len(by_class) == 1:
            curves = {str(name): curve for name, curve in next(iter(by_class.values())).items()}
        groups = {label: Points(curve.index.to_numpy(), curve.to_numpy()) for label, curve in curves.items()}
        x_name = f"share of {self.wording.weight}, lowest predictions first"
        return Check(x_name, self._named(f"share of {self.wording.total}"), groups=groups, expected=(0, 1))

    def segments(self, scores: pd.DataFrame) -> Bars:
        columns = {"model": "loss", "against": "against_loss"}
        values = {label: scores[name].to_numpy() for label, name in columns.items() if name in scores}
        return Bars(list(scores.index), values, self.wording.loss, "segment")

    def drift(self, table: pd.DataFrame) -> Bars:
        values = {
            "found": table["psi"].to_numpy(),
            "by chance": table["psi_by_chance"].to_numpy(),
        }
        return Bars(list(table.index), values, "population stability index", "feature", _USUAL_PSI_LIMITS)

    def shares(self, table: pd.DataFrame, name: str) -> Comparison:
        shares = table.xs(name)
        series = [
            Series(when, shares[when].to_numpy(), place) for place, when in enumerate(["now", "training"])
        ]
        x_name = f"{name} (index {number(np.sum(shares['psi']), 2)})"
        is_ordered = name in self.wording.ordered
        special = self.wording.special[name]
        return Comparison(
            list(shares.index), x_name, "share of the weight", series, None, is_ordered, special
        )
