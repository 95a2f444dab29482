"""The choice of alpha from the folds' paths."""

from collections.abc import Callable, Sequence

import numpy as np

from dmmi.ssam._lasso.path import Path, first_best
from dmmi.ssam.tuning import Tuning


class Validation:
    """The folds' held-out errors at the steps that all of their paths reached."""

    def __init__(self, paths: Sequence[Path], tuning: Tuning, ignored: int | None = None) -> None:
        self.paths = tuple(paths)
        self.tuning = tuning
        last = min((path.last for path in paths if not path.ended), default=max(p.last for p in paths))
        self.steps = range(min(path.first for path in paths), last + 1)
        self.alphas = [tuning.alpha_ratio**step for step in self.steps]
        self.errors = np.array([[path.at(step).held_out_mse for step in self.steps] for path in paths])
        self.weights = np.array([path.held_out_weight for path in paths])
        if ignored is not None:  # the others stand for as many rows, however much of the weight it held
            others = self.weights * (np.arange(len(paths)) != ignored)
            self.weights = others * (self.weights.sum() / others.sum())
        self.mean = self.weights @ self.errors / self.weights.sum()
        best = first_best(self.mean, tuning)
        self.best_step, self.best_error = self.steps[best], float(self.mean[best])
        self.best_alpha = self.alphas[best] if best else None
        """None where the model with no columns is best."""

    def without(self, fold: int) -> "Validation":
        """The choice of the other folds, if there are any. At its own choice a fold's error is too low."""
        return Validation(self.paths, self.tuning, fold) if len(self.paths) > 1 else self


def validate(
    paths: Sequence[Path], extend: Callable[[dict[int, Path], int], Sequence[Path]], tuning: Tuning
) -> Validation:
    """Each fold paused by its own error. Take the short paths further, until the mean error has turned up.

    `extend(paths, reach)` takes some paths, by their folds' numbers, at least to the step `reach`.
    """
    by_fold = dict(enumerate(paths))
    while True:
        validation = Validation(list(by_fold.values()), tuning)
        reach = validation.best_step + (tuning.patience if validation.best_alpha is None else 1)
        if reach <= validation.steps[-1] or all(path.ended for path in validation.paths):
            return validation
        reach = max(reach, int(np.median([path.last for path in validation.paths])))
        short = {fold: path for fold, path in by_fold.items() if path.last < reach and not path.ended}
        by_fold.update(zip(short, extend(short, reach), strict=True))
