"""The choice of alpha from the folds' paths."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dmmi._types import Floats, Ints
from dmmi.ssam._lasso.path import PATIENCE, Path, alpha_at, best_place


@dataclass(frozen=True)
class Curve:
    """The folds' held-out errors at the steps that all of them reached."""

    steps: Ints
    losses: Floats
    """(folds, steps)."""
    weights: Floats

    @staticmethod
    def of(paths: Sequence[Path]) -> "Curve":
        last = min((path.last for path in paths if not path.ended), default=max(p.last for p in paths))
        steps = np.arange(min(path.first for path in paths), last + 1)
        losses = np.array([[path.at(int(step)).held_out_mse for step in steps] for path in paths])
        return Curve(steps, losses, np.array([path.held_out_weight for path in paths]))

    @property
    def mean(self) -> Floats:
        return self.weights @ self.losses / self.weights.sum()

    @property
    def best_step(self) -> int:
        return int(self.steps[best_place(self.mean)])

    @property
    def best_alpha(self) -> float | None:
        """None where the model with no columns is best."""
        return None if self.best_step == self.steps[0] else alpha_at(self.best_step)

    @property
    def best_loss(self) -> float:
        return float(self.mean[best_place(self.mean)])


Extend = Callable[[Sequence[int], Sequence[Path], int], Sequence[Path]]


def complete(paths: Sequence[Path], extend: Extend) -> tuple[list[Path], Curve]:
    """Take short paths on, by `extend(folds, their paths, reach)`, until the mean curve has turned up."""
    paths = list(paths)
    while True:
        curve = Curve.of(paths)
        reach = curve.best_step + (PATIENCE if curve.best_step == curve.steps[0] else 1)
        if reach <= curve.steps[-1] or all(path.ended for path in paths):
            return paths, curve
        reach = max(reach, int(np.median([path.last for path in paths])))
        short = [fold for fold, path in enumerate(paths) if path.last < reach and not path.ended]
        for fold, path in zip(short, extend(short, [paths[fold] for fold in short], reach), strict=True):
            paths[fold] = path
