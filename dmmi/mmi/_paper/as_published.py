"""Algorithms 3 and 7 as the paper gives them.

Algorithm 1 runs on half of the rows. Every candidate is fitted on the other half, and the least loss wins.
The halves are alternate rows, so that a sorted table gives two alike.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from dmmi._types import Ints
from dmmi.data.table import Chunk, Feature, HeldOut, Table
from dmmi.mmi._indices import project
from dmmi.mmi._paper.candidates import Settings, evaluate
from dmmi.mmi._paper.fantope import sparse_subspace
from dmmi.mmi._paper.fit import Fit, first_least, keep_rows, pad_columns, scaling_of, varying_features
from dmmi.mmi._paper.model import NearNetModel, Scaling
from dmmi.mmi._paper.net import distinct_vectors, near_net
from dmmi.mmi._paper.scores import ScoreFunction, standard_scores
from dmmi.mmi._paper.stein import ScoredRows, check_width, stein_matrix

_HELD_OUT_CELLS = 2_000_000


def fit_as_published(table: Table, settings: Settings, score: ScoreFunction) -> tuple[NearNetModel, HeldOut]:
    k = settings.n_indices
    scaling = scaling_of(table, hold_edges=False)
    varying = varying_features(table)
    check_width(len(varying), 'Use variant="repaired", which screens them.')
    first, second = _half(table, 0), _half(table, 1)

    scored = partial(_scored, score, scaling, varying, table.target)
    stein = table.remember(
        "stein-matrix",
        ("paper", score, settings.truncation),
        partial(stein_matrix, first.rows, scored, settings.truncation),
    )
    penalty = stein.paper_penalty if settings.penalty is None else settings.penalty
    Q = pad_columns(sparse_subspace(stein.matrix, min(k, len(varying)), penalty), k)

    # A feature outside Q enters no index. All it can do is fill a support, which takes `sparsity` at most.
    is_kept = Q.any(axis=1) | (np.cumsum(~Q.any(axis=1)) <= settings.sparsity)
    Q, features = Q[is_kept], varying[is_kept]
    settings = replace(settings, sparsity=min(settings.sparsity, len(features)))
    fit = Fit(second, settings, scaling, features)

    columns = np.maximum(project(near_net(k, settings.net_size, 1.0, table.seed), Q.T), 0)
    sample = fit.standardise(fit.draw(settings.search_rows))
    key = ("paper", features)
    candidates, timed_out = evaluate(
        table, settings, Q, columns, distinct_vectors(columns, 0.0), sample, None, key
    )

    best = first_least(candidates.loss)
    M = keep_rows(columns[candidates.vectors[best]].T, candidates.support[best])
    model = fit.model(
        M, "step" if settings.lipschitz is None else "lipschitz", Q, candidates, best, timed_out
    )
    unseen = first.sample(min(20_000, _HELD_OUT_CELLS // len(table.features) + 1_000))
    return model, HeldOut(unseen, model.predict(unseen.X))


def _half(table: Table, parity: int) -> Table:
    rows = table.rows.lazily(_alternate_rows, parity)
    return replace(table, rows=rows, n_rows=(table.n_rows + 1 - parity) // 2)


def _alternate_rows(chunk: Chunk, parity: int) -> Chunk:
    rows = chunk.take(slice((parity - chunk.first) % 2, None, 2))
    return replace(rows, first=(chunk.first + 1 - parity) // 2)


def _scored(
    score: ScoreFunction, scaling: Scaling, features: Ints, target: Feature, chunk: Chunk
) -> ScoredRows:
    scores = standard_scores(score, chunk.X, features, scaling.mean, scaling.sd)
    return ScoredRows(*scores, target.standardise(chunk.y), chunk.weight)
