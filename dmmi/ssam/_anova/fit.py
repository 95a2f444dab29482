"""The default fit, from a table to a model, in the order of the manual's method page."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dmmi.data.table import Chunk, Feature, HeldOut, Table
from dmmi.runtime import Rows
from dmmi.ssam._anova.fold import Fold, Plan, Shared, StageFit
from dmmi.ssam._anova.knots import choose_knots
from dmmi.ssam._anova.limits import check_size, limits_reached
from dmmi.ssam._anova.support import nearest_rows
from dmmi.ssam._anova.tasks import ExtendPath, Runner, SolveStage, StartPath
from dmmi.ssam._fit_report import report_fit
from dmmi.ssam._lasso.basis import BasisChunk
from dmmi.ssam._lasso.path import Path
from dmmi.ssam._lasso.validation import Validation, validate
from dmmi.ssam._model import SSAMModel
from dmmi.ssam._settings import Settings
from dmmi.terms import Axes, TermSum, share_among_features

# The knots come from a sample of this size.
_SAMPLE_ROWS, _SAMPLE_CELLS = 50_000, 20_000_000


@dataclass(frozen=True)
class ValidatedStage:
    """A stage on every fold: each fold's own plan, and the held-out errors along their paths."""

    plans: tuple[Plan, ...]
    validation: Validation

    def best_fits(self) -> list[StageFit]:
        return self._fits(self.validation.best_step)

    def empty_fits(self) -> list[StageFit]:
        return self._fits(self.validation.steps[0])

    def _fits(self, step: int) -> list[StageFit]:
        return list(map(StageFit, self.plans, (path.at(step) for path in self.validation.paths)))


@dataclass(frozen=True)
class Trace:
    """What each stage did: on the folds, if any, and on all rows up to the stage that was chosen."""

    shared: Shared
    validated: list[ValidatedStage]
    solved: list[StageFit]


def fit_anova(table: Table, settings: Settings) -> tuple[SSAMModel, HeldOut | None, Trace]:
    """Choose knots, cross-validate the stages unless their alphas are given, and solve them on all rows."""
    check_size(table, settings)
    target = settings.standard_target(table.target)
    sample = table.sample(min(_SAMPLE_ROWS, max(400, _SAMPLE_CELLS // len(table.features))))
    run = _place_rows(table, settings, sample, target)

    if settings.alphas is None and table.n_folds:
        validated, solved = _cross_validate(run)
        chosen = validated[: _count_useful_stages(validated, table, settings)]
        alphas = [stage.validation.best_alpha for stage in chosen]
        solved = solved[: len(chosen)]
        fits = [_chosen_by_others(validated, fold, table, settings) for fold in range(table.n_folds)]
        held_out = _held_out(run, fits, target)
    else:
        validated = []
        solved = []
        held_out = None
        alphas = [alpha / target.scale for alpha in settings.alphas or ()]

    # With no stage chosen, or too few rows for folds, the alpha None gives the model with no terms.
    for alpha in (alphas or [None])[len(solved) :]:
        solved += run([_next_on_all_rows(run, solved, alpha)])
    trace = Trace(run.shared, validated, solved)
    return _model(run, trace, sample, target), held_out, trace


def place_chunk(chunk: Chunk, axes: Axes, target: Feature) -> BasisChunk:
    return BasisChunk.of(chunk, target.standardise(chunk.y), axes.places(chunk.X))


def _place_rows(table: Table, settings: Settings, sample: Chunk, target: Feature) -> Runner:
    """Choose the knots, and replace X by the rows' places among them."""
    knots = choose_knots(sample, table, settings.tuning)
    n_bytes = 8.0 * table.n_rows * len(knots.sizes)
    rows = table.rows.derive(place_chunk, knots.flattened(), target, n_bytes=n_bytes)
    return Runner(table, rows, Shared(settings, knots, table.n_rows, table.effective_rows))


def _next_on_all_rows(run: Runner, solved: Sequence[StageFit], alpha: float | None) -> SolveStage:
    return SolveStage(run.stages[len(solved)], solved[-1] if solved else None, alpha)


def _cross_validate(run: Runner) -> tuple[list[ValidatedStage], list[StageFit]]:
    """Every stage on every fold. Each starts from that fold's fit at the best alpha of the stage before.

    A stage's fit on all rows runs beside the next stage's folds, on a worker that would be idle. So this
    also returns those fits, for all stages but the last.
    """
    validated: list[ValidatedStage] = []
    solved: list[StageFit] = []
    before: Sequence[StageFit | None] = [None] * run.table.n_folds
    on_all_rows: list[SolveStage] = []
    for stage in run.stages:
        on_folds = [StartPath(fold, stage, fit) for fold, fit in enumerate(before)]
        results = run([*on_folds, *on_all_rows])
        plans, paths = zip(*results[: len(on_folds)], strict=True)
        solved += results[len(on_folds) :]
        validation = validate(paths, partial(_extend, run, plans), run.shared.settings.tuning)
        validated.append(ValidatedStage(plans, validation))
        before = validated[-1].best_fits()
        on_all_rows = [_next_on_all_rows(run, solved, validation.best_alpha)]
    return validated, solved


def _extend(run: Runner, plans: Sequence[Plan], paths: dict[int, Path], reach: int) -> list[Path]:
    return run(
        [ExtendPath(fold, plans[fold].stage, plans[fold], path, reach) for fold, path in paths.items()]
    )


def _count_useful_stages(validated: Sequence[ValidatedStage], table: Table, settings: Settings) -> int:
    """How many stages to run on all rows: up to the one of least cost, or none if none beats the mean.

    A stage costs held-out rows × log(error), plus charges that give near ties to the simpler model.
    """
    tuning = settings.tuning
    first = validated[0].validation
    # A row that repeated splits hold out many times is still one row's evidence.
    rows = table.n_rows * min(1.0, first.weights.sum() / table.effective_rows)
    errors = [first.mean[0], *(stage.validation.best_error for stage in validated)]
    cost_of_mean, *costs = rows * np.log(np.maximum(errors, 1e-300))
    if min(costs) + tuning.least_gain_over_mean >= cost_of_mean:
        return 0
    for number, stage in enumerate(validated):
        n_terms = np.mean([len(np.unique(fit.solution.columns.block)) for fit in stage.best_fits()])
        has_pairs = stage.plans[0].stage == "pairs"
        costs[number] += tuning.term_charge * n_terms + tuning.pairs_charge * has_pairs
    return int(np.argmin(costs)) + 1


def _chosen_by_others(
    validated: Sequence[ValidatedStage], fold: int, table: Table, settings: Settings
) -> StageFit:
    """A fold's fit at the stage and the alpha that the other folds' errors choose."""
    stages = [replace(stage, validation=stage.validation.without(fold)) for stage in validated]
    count = _count_useful_stages(stages, table, settings)
    return (stages[count - 1].best_fits() if count else stages[0].empty_fits())[fold]


def _in_units(fitted: TermSum, target: Feature) -> TermSum:
    terms = tuple(replace(term, values=term.values * target.scale) for term in fitted.terms)
    return TermSum(target.mean + target.scale * fitted.intercept, terms)


def _fold_terms(shared: Shared, rows: Rows[BasisChunk], job: tuple[int, StageFit]) -> TermSum:
    number, fit = job
    return Fold(rows, shared, number).term_sum(fit)


def _held_out(run: Runner, fits: Sequence[StageFit], target: Feature) -> HeldOut:
    sums = run.table.each(partial(_fold_terms, run.shared), list(enumerate(fits)), rows=run.rows)
    return run.table.held_out([_in_units(fitted, target).total for fitted in sums])


def _model(run: Runner, trace: Trace, sample: Chunk, target: Feature) -> SSAMModel:
    """The last stage's terms on all rows, in y's units and strongest first."""
    table = run.table
    all_rows = Fold(run.rows, run.shared, None)
    last = trace.solved[-1]
    fitted = all_rows.term_sum(last)
    importances = all_rows.importances(fitted) * target.scale
    order = np.argsort(-importances, kind="stable")[: np.count_nonzero(importances)]
    fitted = TermSum(fitted.intercept, tuple(fitted.terms[term] for term in order))
    terms = [term.features for term in fitted.terms]
    solutions = [fit.solution for fit in trace.solved]
    validations = [s.validation for s in trace.validated]
    limits = limits_reached(table, all_rows.settings, all_rows.knots, terms, last.plan.stage)
    return SSAMModel(
        function=_in_units(fitted, target),
        term_importances=importances[order],
        feature_importances=share_among_features(terms, importances[order], [True] * len(table.features)),
        support=nearest_rows(sample, all_rows, last),
        report=report_fit(all_rows.settings, solutions, validations, target.scale, tuple(limits)),
    )
