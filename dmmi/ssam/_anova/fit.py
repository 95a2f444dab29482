"""The default fit, from a table to a model."""

import numpy as np

from dmmi.data.table import Chunk, HeldOut, Table
from dmmi.ssam._anova.knots import Axes, choose_axes
from dmmi.ssam._anova.schedule import Schedule
from dmmi.ssam._anova.shapes import TableShapes
from dmmi.ssam._anova.stages import Fold, Setting
from dmmi.ssam._anova.support import nearest_rows
from dmmi.ssam._fit_report import report_fit
from dmmi.ssam._lasso.basis import Piece
from dmmi.ssam._lasso.operator import Response
from dmmi.ssam._limits import refuse_if_too_large
from dmmi.ssam._model import SSAMModel, share_among_features
from dmmi.ssam._request import Request

# Knots come from a sample of this size.
_SAMPLE_ROWS, _SAMPLE_CELLS = 50_000, 20_000_000
_MAX_FEATURES, _MAX_GIVEN_PAIRS = 50_000, 20_000


def _piece(chunk: Chunk, axes: Axes) -> Piece:
    return Piece.of(chunk, axes.places(chunk.X))


def _setting(table: Table, request: Request, sample: Chunk) -> Setting:
    axes, recurring = choose_axes(sample, table)
    mains, pairs = np.arange(len(table.features)), None
    if request.terms is not None:
        mains = np.array([term[0] for term in request.terms if len(term) == 1], dtype=np.int64)
        pairs = 2 * np.array([t for t in request.terms if len(t) == 2], dtype=np.int64).reshape(-1, 2) + 1
    return Setting(
        axes=axes,
        recurring=recurring,
        ordered=tuple(feature.kind != "levels" for feature in table.features),
        response=Response.of(table.target, request.fit_intercept),
        n_rows=table.n_rows,
        effective_rows=table.effective_rows,
        weight_of_a_row=1.0 if table.weights_are_counts(sample) else table.effective_rows / table.n_rows,
        width=4.5 * request.bandwidth * table.effective_rows**-0.1,
        mains=2 * mains,
        pairs=pairs,
        stages=("mains", "pairs", "reweighted") if request.order == 2 else ("mains", "reweighted"),
    )


def _check_size(table: Table, request: Request) -> None:
    n_features = len(table.features)
    if n_features > _MAX_FEATURES:
        raise ValueError(
            f"X has {n_features:,} features, and the limit is {_MAX_FEATURES:,}. Select some first."
        )
    pairs = sum(len(term) == 2 for term in request.terms or ())
    if pairs > _MAX_GIVEN_PAIRS:
        raise ValueError(f"terms lists {pairs:,} pairs, and the limit is {_MAX_GIVEN_PAIRS:,}.")
    pairs = 60 if request.terms is None else pairs
    columns, work_per_row = 200 * n_features + 5000 * pairs, 6.0 * (n_features + 2 * pairs) + 500
    refuse_if_too_large(table, request, columns, work_per_row, "Use fewer features")


def fit_anova(table: Table, request: Request) -> tuple[SSAMModel, HeldOut | None]:
    _check_size(table, request)
    sample = table.sample(min(_SAMPLE_ROWS, max(400, _SAMPLE_CELLS // len(table.features))))
    setting = _setting(table, request, sample)
    rows = table.rows.derive(_piece, setting.axes, n_bytes=16.0 * table.n_rows * len(table.features))
    fit, held_out, scale = Schedule(table, rows, setting, request), None, setting.response.scale
    if request.alphas is not None:
        for alpha in request.alphas:
            fit.solve_next(alpha / scale)
    elif table.n_folds:
        held_out = fit.cross_validate()
    else:
        fit.solve_next(None)

    whole, found = Fold(rows, setting, None), fit.whole[-1][0]
    terms = whole.terms(found)
    importances = whole.importances(terms) * scale
    order = np.argsort(-importances, kind="stable")[: np.count_nonzero(importances)]
    shapes = TableShapes.of(setting.axes, terms.grid, terms.tables * scale, order)
    solutions, alphas = [stage.solution for stage, _ in fit.whole], [alpha for _, alpha in fit.whole]
    model = SSAMModel(
        shapes=shapes,
        intercept=setting.response.restore(terms.intercept),
        term_importances=importances[order],
        feature_importances=share_among_features(
            shapes.terms, importances[order], [True] * len(table.features)
        ),
        support=nearest_rows(sample, setting.axes, whole.centres(found)),
        report=report_fit(request, solutions, alphas, fit.curves, scale),
    )
    return model, held_out
