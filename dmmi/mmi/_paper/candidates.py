"""The loop of Algorithms 3 and 7: sparse isotonic regression for each candidate, in parallel."""

import math
from dataclasses import astuple, dataclass, replace
from functools import partial

import numpy as np

from dmmi._types import Bools, Floats, Ints
from dmmi.data.table import Table
from dmmi.isotonic._interpolation import Interpolant
from dmmi.mmi._indices import project
from dmmi.mmi._paper.model import Candidates
from dmmi.mmi._paper.net import candidate_batches, count_candidates, largest_net
from dmmi.mmi._paper.sparse_isotonic import MAX_SECONDS, Size, solve
from dmmi.mmi._paper.subsets import Problem
from dmmi.runtime import Resident, Rows

_BATCH_SECONDS = 0.25
_CHEAP_SECONDS = 0.05


@dataclass(frozen=True)
class Settings:
    """The estimator's parameters that decide a fit."""

    n_indices: int
    sparsity: int
    net_size: int
    lipschitz: float | None
    """For y as a standard score."""
    solver: str
    time_limit: float | None
    penalty: float | None
    truncation: float | None

    @property
    def search_rows(self) -> int:
        """The size of the sample on which candidates are compared."""
        if self.n_indices == 1:
            return 20_000 if self.lipschitz is None else 2_000
        if self.lipschitz is not None:
            return 400
        return 5_000 if self.n_indices == 2 else 1_000


@dataclass(frozen=True)
class Sample(Resident):
    """Rows as standard scores, of the features that the search may use."""

    X: Floats
    y: Floats
    weight: Floats

    def take(self, rows: Bools | slice) -> "Sample":
        return Sample(self.X[rows], self.y[rows], self.weight[rows])


def evaluate(
    table: Table,
    settings: Settings,
    Q: Floats,
    columns: Floats,
    vectors: Ints,
    fitting: Sample,
    scoring: Sample | None,
    key: object,
) -> tuple[Candidates, int]:
    """Solve every choice of k among `vectors`. Return the results, and how many met the time limit.

    `columns` holds `(Qr)⁺` for each vector r of the net. `key` tells the samples from others of this table.
    Results are cached without the net's size, so that a larger net finds a smaller one's.
    """
    k = settings.n_indices
    size = Size.of(_problem(fitting, settings, Q))  # no candidate has more active features than Q
    seconds = size.seconds(size.choose(settings.solver, _CHEAP_SECONDS)) + size.fit_seconds
    _check_work(min(seconds, settings.time_limit or math.inf), vectors, k, table.rows.runtime.slots)

    # A future for each of a few milliseconds' work would cost more than the work.
    jobs = candidate_batches(vectors, k, 2 ** max(0, math.floor(math.log2(_BATCH_SECONDS / seconds))))
    runtime = table.rows.runtime
    results = table.each(
        partial(_solve_batch, settings, columns),
        jobs,
        rows=Rows(runtime, runtime.share([(fitting, scoring)])),
        label="Near-net",
        remember=("near-net-candidates", (key, Q, table.seed, astuple(replace(settings, net_size=0)))),
    )
    return Candidates.join(*(batch for batch, _ in results)), sum(late for _, late in results)


def _problem(sample: Sample, settings: Settings, M: Floats) -> Problem:
    return Problem(sample.X, sample.y, sample.weight, M, settings.sparsity, lipschitz=settings.lipschitz)


def _check_work(seconds: float, vectors: Ints, k: int, slots: int) -> None:
    count = count_candidates(len(vectors), k)
    affordable = MAX_SECONDS * slots / seconds
    if count > affordable:
        most = max(1, vectors[largest_net(k, affordable)])
        raise ValueError(
            f"The net's {count:,} candidates would take about {count * seconds / slots / 3600:.1f} hours on "
            f"{slots} threads, and the limit is one. Use net_size={most} or less, "
            'solver="swap", a shorter time_limit, or more workers.'
        )


def _solve_batch(
    settings: Settings, columns: Floats, rows: Rows[tuple[Sample, Sample | None]], batch: Ints
) -> tuple[Candidates, int]:
    results = [rows.map(_solve, settings, columns[vectors].T)[0] for vectors in batch]
    support, loss, error, optimal, timed_out = map(np.array, zip(*results, strict=True))
    return Candidates(batch, support, loss, error, optimal), int(timed_out.sum())


def _solve(
    samples: tuple[Sample, Sample | None], settings: Settings, M: Floats
) -> tuple[Ints, float, float, bool, bool]:
    fitting, scoring = samples
    problem = _problem(fitting, settings, M)
    lipschitz = settings.lipschitz
    solver = Size.of(problem).choose(settings.solver, _CHEAP_SECONDS)
    search, optimal = solve(problem, solver, settings.time_limit)
    timed_out = not optimal and search.seconds_left <= 0
    error = np.nan
    if scoring is not None:
        link = Interpolant.through(
            project(fitting.X, M, search.subset), search.fitted, lipschitz, prune=False
        )
        residuals = scoring.y - link(project(scoring.X, M, search.subset))
        error = float(np.average(residuals**2, weights=scoring.weight))
    return problem.support(search.subset), search.loss, error, optimal, timed_out
