"""The out-of-sample score of a model that chose its settings by cross-validation."""

from typing import Any

import numpy as np

from dmmi._records import record
from dmmi._types import Floats
from dmmi.data.table import Chunk
from dmmi.losses import Loss
from dmmi.report._names import number


@record("fold-score")
class FoldScore:
    error: float
    """The mean of `loss.error`."""
    constant_error: float
    """The same for a model that uses no feature."""
    is_fair: bool
    """Whether other folds chose each fold's settings. A single split has to choose its own."""

    @staticmethod
    def of(rows: Chunk, link_values: Floats, loss: Loss, n_folds: int) -> "FoldScore | None":
        """From held-out rows and their predictions, which include any offset."""
        if len(rows.y) < 2:
            return None
        offset = np.zeros(len(rows.y)) if rows.offset is None else rows.offset
        constant = loss.start(rows.y, rows.weight, offset) + offset
        with np.errstate(over="ignore"):
            errors = [
                np.average(loss.error(rows.y, eta), weights=rows.weight) for eta in (link_values, constant)
            ]
        return FoldScore(float(errors[0]), float(errors[1]), n_folds > 1)

    @property
    def share_explained(self) -> float | None:
        return 1 - self.error / self.constant_error if 0 < self.constant_error < np.inf else None


def score_note(model: Any) -> dict[str, str]:
    """For `View.notes`. Empty for a model that keeps no score."""
    score: FoldScore | None = getattr(model, "score", None)
    if score is None:
        return {}
    where = (
        "out of sample (cross-validation)" if score.is_fair else "on the held-out rows that chose the model"
    )
    explained = "" if score.share_explained is None else f"; {score.share_explained:.1%} explained"
    return {"Score": f"{model.loss.score_name} {number(score.error)} {where}{explained}"}
