"""The paper's fit: one lasso over all blocks and rows, at a given or a cross-validated alpha."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dmmi._types import Floats, Ints
from dmmi.data.table import Chunk, HeldOut, Table
from dmmi.runtime import Rows
from dmmi.ssam._fit_report import report_fit
from dmmi.ssam._lasso.basis import Columns, Piece
from dmmi.ssam._lasso.cross_validation import Curve, complete
from dmmi.ssam._lasso.operator import Operator, Response
from dmmi.ssam._lasso.path import Effort, Path
from dmmi.ssam._lasso.solution import Solution
from dmmi.ssam._limits import refuse_if_too_large
from dmmi.ssam._model import SSAMModel, share_among_features
from dmmi.ssam._request import Request
from dmmi.ssam._shrunk.blocks import list_blocks
from dmmi.ssam._shrunk.factored import FactoredBasis, block_sizes
from dmmi.ssam._shrunk.factors import MAX_RANK, find_factors
from dmmi.ssam._shrunk.kernels import Kernel, check_linear_range
from dmmi.ssam._shrunk.shapes import KernelShapes
from dmmi.ssam._shrunk.tiled import TiledBasis

_MAX_SUMS = 50_000_000
_MAX_BLOCK_SIZE = 200_000
_START_ROWS = 50_000
_START_CHUNKS = 8
# The sample's optimum is only near the table's, so a closer solve would spare no pass.
_START_GAP = 1e-3


def _cheaper_basis(
    table: Table, request: Request, kernel: Kernel, blocks: Ints
) -> FactoredBasis | TiledBasis:
    common = request.kernel, blocks, None, 0, len(blocks)
    tiled = TiledBasis(*common, table.n_rows)
    if kernel.name == "linear":
        return FactoredBasis(*common, None, len(table.features))
    if kernel.name != "gaussian":
        return tiled
    used = np.unique(blocks[blocks >= 0])
    factors = table.remember(
        "factors", (request.bandwidth, used), lambda: find_factors(table.rows, kernel, used)
    )
    sizes = block_sizes(blocks, factors.ranks)
    if factors.ranks.max() > MAX_RANK or sizes.max() > _MAX_BLOCK_SIZE or sizes.sum() > _MAX_SUMS:
        return tiled
    factored = FactoredBasis(*common, factors, len(table.features))
    return factored if factored.work_per_row <= tiled.work_per_row else tiled


def _plain_piece(chunk: Chunk, kernel: Kernel) -> Piece:
    return Piece.of(chunk, kernel.coordinates(chunk.X))


def _factored_piece(chunk: Chunk, basis: FactoredBasis, kernel: Kernel, keep: bool) -> Piece:
    return basis.prepare(chunk, kernel, keep)


def prepare_rows(table: Table, basis: FactoredBasis | TiledBasis, kernel: Kernel) -> Rows[Piece]:
    rows, runtime = table.rows, table.rows.runtime
    if isinstance(basis, TiledBasis):
        whole = rows if len(rows) == 1 else Rows(runtime, runtime.share([table.sample(table.n_rows)]))
        return whole.derive(_plain_piece, kernel)
    rank = 0 if basis.factors is None else len(basis.factors.pivots)
    n_bytes = 8.0 * table.n_rows * (rank + len(table.features))
    keep = rank > 0 and not rows.is_streamed and runtime.can_keep(n_bytes)
    return rows.derive(_factored_piece, basis, kernel, keep, n_bytes=n_bytes)


def _start_from_a_sample(
    table: Table, basis: Any, kernel: Kernel, response: Response, effort: Effort, alpha: float
) -> Columns | None:
    """The columns that solve a sample. They spare a tall table its first passes."""
    if table.n_rows < 4 * _START_ROWS or isinstance(basis, TiledBasis) or effort.solver == "apg":
        return None
    sample, runtime = table.sample(_START_ROWS), table.rows.runtime
    parts = np.array_split(np.arange(_START_ROWS), min(runtime.slots, _START_CHUNKS))
    chunks: Rows[Chunk] = Rows(runtime, runtime.share([sample.take(part) for part in parts]))
    rows = prepare_rows(replace(table, rows=chunks, n_rows=_START_ROWS), basis, kernel)
    rough = replace(effort, tol=max(effort.tol, _START_GAP))
    return rough.solve(Operator(rows, basis, response, None), alpha)[0].columns


def _fold_path(basis: Any, response: Response, effort: Effort, rows: Rows[Piece], job: Any) -> Path:
    fold, so_far, reach = job
    return effort.follow(Operator(rows, replace(basis, fold=fold), response, fold), so_far, reach)


def _cross_validate(
    table: Table, rows: Rows[Piece], basis: Any, response: Response, request: Request
) -> tuple[list[Path], Curve]:
    run = partial(_fold_path, basis, response, request.effort)
    remember = "shrunk-path", request

    def follow(folds: Sequence[int], paths: Sequence[Path | None], reach: int) -> list[Path]:
        jobs = [(fold, path, reach) for fold, path in zip(folds, paths, strict=True)]
        return table.each(run, jobs, rows=rows, label="Cross-validating", remember=remember)

    return complete(follow(range(table.n_folds), [None] * table.n_folds, 0), follow)


def _shapes(solution: Solution, kernel: Kernel, blocks: Ints, scale: float) -> tuple[KernelShapes, Floats]:
    """The terms, strongest first, and their importances: the sums of their coefficients' sizes."""
    columns, coef = solution.columns, solution.coef * scale
    used, term, counts = np.unique(columns.block, return_inverse=True, return_counts=True)
    importances = np.bincount(term, np.abs(coef), len(used)).astype(float)
    strongest = np.argsort(-importances, kind="stable")
    order = np.lexsort((columns.index, np.argsort(strongest)[term]))
    centres = columns.centre.reshape(len(coef), blocks.shape[1])[order]
    starts = np.cumsum([0, *counts[strongest]])
    shapes = KernelShapes(kernel, blocks[used[strongest]], starts, centres, coef[order])
    return shapes, importances[strongest]


def fit_shrunk(table: Table, request: Request) -> tuple[SSAMModel, HeldOut | None]:
    blocks = list_blocks(len(table.features), request.order, request.terms)
    kernel = Kernel.of(request.kernel, table.features, table.effective_rows, request.bandwidth)
    if kernel.name == "linear":
        check_linear_range(table.features, blocks)
    basis = _cheaper_basis(table, request, kernel, blocks)
    hint = "Lower order, list fewer terms"
    if isinstance(basis, TiledBasis):
        hint = "K does not factor at this kernel, order and bandwidth, so its cost grows as rows². " + hint
    refuse_if_too_large(table, request, table.n_rows * len(blocks), basis.work_per_row, hint)
    rows = prepare_rows(table, basis, kernel)
    response = Response.of(table.target, request.fit_intercept)

    def predictor(solution: Solution) -> Any:
        shapes = _shapes(solution, kernel, blocks, response.scale)[0].using(request.kernel)
        return lambda X: shapes.total(X) + response.restore(solution.intercept)

    alpha, curves, held_out = None, [], None
    if request.alphas is not None:
        alpha = request.alphas[0] / response.scale
    elif table.n_folds:
        paths, curve = _cross_validate(table, rows, basis, response, request)
        alpha, curves = curve.best_alpha, [curve]
        held_out = table.held_out([predictor(path.at(curve.best_step)) for path in paths])

    effort = request.effort
    start = None if alpha is None else _start_from_a_sample(table, basis, kernel, response, effort, alpha)
    solution, alpha = effort.solve(Operator(rows, basis, response, None), alpha, start)
    shapes, importances = _shapes(solution, kernel, blocks, response.scale)
    shares = share_among_features(shapes.terms, importances, [feature.sd > 0 for feature in table.features])
    report = report_fit(request, [solution], [alpha], curves, response.scale)
    intercept, support = response.restore(solution.intercept), np.unique(solution.columns.index)
    return SSAMModel(shapes, intercept, importances, shares, support, report), held_out
