"""The out-of-sample score that a fitted additive model reports."""

from typing import Any


def held_out_score(model: Any) -> float:
    """The share of the loss explained. Releases without the attribute only print it."""
    if hasattr(model, "held_out_score_"):
        return model.held_out_score_
    score = model._model.score
    return 1 - score.error / score.constant_error
