"""Section 4's problem: the s features, and the monotone function of their indices, with the least loss.

Once the features are fixed it is isotonic regression, so trying every subset solves it exactly.
"""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, combinations

import numpy as np

from dmmi._types import Floats, Ints
from dmmi.isotonic._inputs import UNBOUNDED, Bounds
from dmmi.isotonic._regression import fit_isotonic
from dmmi.mmi._indices import project
from dmmi.runtime import check_cancelled

Subset = tuple[int, ...]

_TIE = 1e-12


@dataclass(frozen=True)
class Problem:
    X: Floats
    y: Floats
    weight: Floats
    M: Floats
    sparsity: int
    bounds: Bounds = UNBOUNDED
    lipschitz: float | None = None

    @cached_property
    def active(self) -> list[int]:
        """The features that can move an index. The others only fill a support up to `sparsity`."""
        return np.flatnonzero(self.M.any(axis=1)).tolist()

    @cached_property
    def sizes(self) -> range:
        """How many active features a support can hold, from the most to the fewest."""
        n_idle = len(self.M) - len(self.active)
        return range(min(self.sparsity, len(self.active)), max(0, self.sparsity - n_idle) - 1, -1)

    @property
    def n_subsets(self) -> int:
        return sum(math.comb(len(self.active), size) for size in self.sizes)

    def support(self, subset: Subset) -> Ints:
        idle = np.flatnonzero(~self.M.any(axis=1))[: self.sparsity - len(subset)]
        return np.sort(np.append(idle, np.array(subset, dtype=np.int64)))

    def fit(self, subset: Subset) -> tuple[float, Floats]:
        """The loss and the fitted values."""
        fitted = fit_isotonic(
            project(self.X, self.M, subset), self.y, self.weight, self.bounds, self.lipschitz
        )
        return float(self.weight @ (self.y - fitted) ** 2), fitted


class Search:
    """The best subset of a problem's active features that has been tried so far."""

    def __init__(self, problem: Problem, time_limit: float | None) -> None:
        self.problem = problem
        self.subset: Subset = ()
        self.loss, self.fitted = math.inf, problem.y
        self._deadline = time.monotonic() + (math.inf if time_limit is None else time_limit)

    @property
    def seconds_left(self) -> float:
        check_cancelled()
        return self._deadline - time.monotonic()

    def attempt(self, subset: Subset) -> float:
        """The subset's loss. It becomes the best if it is allowed, and better by more than rounding."""
        loss, fitted = self.problem.fit(subset)
        if len(subset) in self.problem.sizes and loss < self.loss * (1 - _TIE):
            self.subset, self.loss, self.fitted = subset, loss, fitted
        return loss


def try_all(search: Search) -> bool:
    """Try every subset. Return whether there was time to."""
    problem = search.problem
    for subset in chain.from_iterable(combinations(problem.active, size) for size in problem.sizes):
        if search.seconds_left <= 0 and search.loss < math.inf:
            return False
        search.attempt(subset)
    return True


def swap(search: Search) -> None:
    """Add the best feature until the support is full, then add, drop or exchange one while that helps."""
    problem = search.problem
    losses: dict[Subset, float] = {}

    def best_of(subsets: Iterable[Iterable[int]]) -> Subset:
        best: Subset = ()
        for subset in map(tuple, map(sorted, subsets)):
            if subset not in losses:
                if search.seconds_left <= 0:
                    return best or subset
                losses[subset] = search.attempt(subset)
            if not best or losses[subset] < losses[best]:
                best = subset
        return best

    # Features of large weight go first, so that they are the ones taken when time runs out.
    ranked = sorted(problem.active, key=lambda feature: -problem.M[feature].sum())
    start: Subset = tuple(problem.active) if len(ranked) <= problem.sparsity else ()
    while len(start) < problem.sizes[0]:
        start = best_of((*start, feature) for feature in ranked if feature not in start)
    if start not in losses:
        losses[start] = search.attempt(start)

    centre = None
    while centre != search.subset:
        centre = search.subset
        kept = [centre, *combinations(centre, max(len(centre) - 1, 0))]
        added = ((*rest, feature) for rest in kept for feature in ranked if feature not in centre)
        best_of(move for move in chain(kept, added) if len(move) in problem.sizes)
