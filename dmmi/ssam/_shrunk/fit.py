"""The paper's fit: one lasso over all blocks and rows, at a given or a cross-validated alpha."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from dmmi._types import Ints
from dmmi.data.table import Chunk, Feature, HeldOut, Table
from dmmi.runtime import Rows
from dmmi.ssam._fit_report import report_fit
from dmmi.ssam._lasso.basis import BasisChunk, Columns
from dmmi.ssam._lasso.path import Path, follow_path, solve
from dmmi.ssam._lasso.problem import Problem
from dmmi.ssam._lasso.solution import Solution
from dmmi.ssam._lasso.validation import Validation, validate
from dmmi.ssam._limits import refuse_if_too_large
from dmmi.ssam._model import SSAMModel
from dmmi.ssam._settings import Settings
from dmmi.ssam._shrunk.basis import ShrunkBasis
from dmmi.ssam._shrunk.blocks import features_of, list_blocks
from dmmi.ssam._shrunk.factored import FactoredBasis, block_sizes
from dmmi.ssam._shrunk.factors import MAX_RANK, find_factors
from dmmi.ssam._shrunk.kernels import Kernel, check_linear_range
from dmmi.ssam._shrunk.terms import KernelSum, KernelTerm
from dmmi.ssam._shrunk.tiled import TiledBasis
from dmmi.terms import share_among_features

# The entries of the factored basis's small matrices: in all, and for one block.
_MAX_SUMS = 50_000_000
_MAX_BLOCK_SIZE = 200_000
_START_CHUNKS = 8


def fit_shrunk(table: Table, settings: Settings) -> tuple[SSAMModel, HeldOut | None]:
    """Choose how to multiply by K, cross-validate alpha unless it is given, and solve on all rows."""
    blocks = list_blocks(len(table.features), settings.order, settings.terms)
    basis = cheaper_basis(table, settings, blocks)
    hint = "Lower order, list fewer terms"
    if isinstance(basis, TiledBasis):
        hint = "K does not factor at this kernel, order and bandwidth, so its cost grows as rows². " + hint
    refuse_if_too_large(table, settings, table.n_rows * len(blocks), basis.work_per_row, hint)
    target = settings.standard_target(table.target)
    rows = basis.prepare(table, target)

    alpha = None
    validations = []
    held_out = None
    if settings.alphas is not None:
        alpha = settings.alphas[0] / target.scale
    elif table.n_folds:
        validation = _cross_validate(table, rows, basis, settings)
        alpha = validation.best_alpha
        validations = [validation]
        fits = [path.at(validation.without(fold).best_step) for fold, path in enumerate(validation.paths)]
        on_folds = [_kernel_sum(fit, basis, target) for fit in fits]
        held_out = table.held_out([fitted.total for fitted in on_folds])

    start = None if alpha is None else _start_from_a_sample(table, basis, target, settings, alpha)
    solution = solve(Problem(rows, basis, None, settings.fit_intercept), settings, alpha, start)
    fitted = _kernel_sum(solution, basis, target)
    importances = np.array([_importance(term) for term in fitted.terms])
    varies = [feature.sd > 0 for feature in table.features]
    model = SSAMModel(
        function=replace(fitted, kernel=fitted.kernel.using(None)),
        term_importances=importances,
        feature_importances=share_among_features([t.features for t in fitted.terms], importances, varies),
        support=np.unique(solution.columns.index),
        report=report_fit(settings, [solution], validations, target.scale),
    )
    return model, held_out


def cheaper_basis(table: Table, settings: Settings, blocks: Ints) -> ShrunkBasis:
    """K through its factors where it has small ones, and else by tiles."""
    kernel = Kernel.of(settings.kernel, table.features, table.effective_rows, settings.bandwidth)
    tiled = TiledBasis(kernel, blocks, 0, len(blocks), table.n_rows)
    if kernel.name == "linear":
        check_linear_range(table.features, blocks)
        return FactoredBasis(kernel, blocks, 0, len(blocks), None)
    if kernel.name != "gaussian":
        return tiled
    used = features_of(blocks)
    find = partial(find_factors, table.rows, kernel, used)
    factors = table.remember("factors", (settings.bandwidth, used), find)
    sizes = block_sizes(blocks, factors.ranks)
    if factors.ranks.max() > MAX_RANK or sizes.max() > _MAX_BLOCK_SIZE or sizes.sum() > _MAX_SUMS:
        return tiled
    factored = FactoredBasis(kernel, blocks, 0, len(blocks), factors)
    return factored if factored.work_per_row <= tiled.work_per_row else tiled


def _fold_path(
    basis: ShrunkBasis, settings: Settings, rows: Rows[BasisChunk], job: tuple[int, Path | None, int]
) -> Path:
    fold, so_far, reach = job
    return follow_path(Problem(rows, basis, fold, settings.fit_intercept), settings, so_far, reach)


def _cross_validate(
    table: Table, rows: Rows[BasisChunk], basis: ShrunkBasis, settings: Settings
) -> Validation:
    def follow(paths: Mapping[int, Path | None], reach: int) -> list[Path]:
        jobs = [(fold, path, reach) for fold, path in paths.items()]
        run = partial(_fold_path, basis, settings)
        remember = ("shrunk-path", settings)
        return table.each(run, jobs, rows=rows, label="Cross-validating", remember=remember)

    return validate(follow(dict.fromkeys(range(table.n_folds)), 0), follow, settings.tuning)


def _start_from_a_sample(
    table: Table, basis: ShrunkBasis, target: Feature, settings: Settings, alpha: float
) -> Columns | None:
    """The columns that solve a sample. They spare a tall table its first passes."""
    n_rows = settings.tuning.start_rows
    runtime = table.rows.runtime
    if table.n_rows < 4 * n_rows or isinstance(basis, TiledBasis) or settings.solver == "apg":
        return None
    sample = table.sample(n_rows)
    parts = np.array_split(np.arange(n_rows), min(runtime.slots, _START_CHUNKS))
    chunks: Rows[Chunk] = Rows(runtime, runtime.share([sample.take(part) for part in parts]))
    rows = basis.prepare(replace(table, rows=chunks, n_rows=n_rows), target)
    rough = replace(settings, tol=max(settings.tol, settings.tuning.start_gap))
    return solve(Problem(rows, basis, None, settings.fit_intercept), rough, alpha).columns


def _importance(term: KernelTerm) -> float:
    return float(np.abs(term.coef).sum())


def _kernel_sum(solution: Solution, basis: ShrunkBasis, target: Feature) -> KernelSum:
    """The solution's terms in y's units, strongest first."""
    columns = solution.columns
    terms = []
    order = np.argsort(columns.keys)
    blocks, firsts = np.unique(columns.block[order], return_index=True)
    for block, members in zip(blocks, np.split(order, firsts[1:]), strict=False):
        features = tuple(features_of(basis.blocks[block]).tolist())
        terms.append(
            KernelTerm(
                features, columns.centre[members, : len(features)], solution.coef[members] * target.scale
            )
        )
    intercept = target.mean + target.scale * solution.intercept
    return KernelSum(intercept, tuple(sorted(terms, key=_importance, reverse=True)), basis.kernel)
