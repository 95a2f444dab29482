"""The tasks that run in parallel. Each is a record, which is also the key of its cached result."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from dmmi._records import record
from dmmi.data.table import Table
from dmmi.runtime import Rows
from dmmi.ssam._anova.fold import Fold, Plan, Shared, StageFit
from dmmi.ssam._anova.stages import STAGES
from dmmi.ssam._lasso.basis import BasisChunk
from dmmi.ssam._lasso.path import Path, follow_path, solve


@record("ssam.start-path")
class StartPath:
    """Plan a stage on one fold, and follow its path."""

    fold: int
    stage: str
    before: StageFit | None

    def run(self, fold: Fold) -> tuple[Plan, Path]:
        plan = STAGES[self.stage](fold, self.before)
        return plan, follow_path(fold.problem(plan), fold.settings)


@record("ssam.extend-path")
class ExtendPath:
    """Take one fold's path at least to the step `reach`."""

    fold: int
    stage: str
    plan: Plan
    path: Path
    reach: int

    def run(self, fold: Fold) -> Path:
        return follow_path(fold.problem(self.plan), fold.settings, self.path, self.reach)


@record("ssam.solve-stage")
class SolveStage:
    """Plan a stage on all rows, and solve it at one alpha. None asks for the model with no terms."""

    stage: str
    before: StageFit | None
    alpha: float | None
    fold = None

    def run(self, fold: Fold) -> StageFit:
        plan = STAGES[self.stage](fold, self.before)
        return StageFit(plan, solve(fold.problem(plan), fold.settings, self.alpha))


Task = StartPath | ExtendPath | SolveStage


def _run(shared: Shared, rows: Rows[BasisChunk], task: Task) -> Any:
    return task.run(Fold(rows, shared, task.fold))


@dataclass(frozen=True)
class Runner:
    """Runs tasks on the table's rows, which have been placed on the knots."""

    table: Table
    rows: Rows[BasisChunk]
    shared: Shared

    @property
    def stages(self) -> list[str]:
        return [stage for stage in STAGES if stage != "pairs" or self.shared.settings.order == 2]

    def __call__(self, tasks: Sequence[Task]) -> list[Any]:
        label = f"Stage {self.stages.index(tasks[0].stage) + 1} of {len(self.stages)}"
        remember = "anova-stage", self.shared.settings
        return self.table.each(
            partial(_run, self.shared), tasks, rows=self.rows, label=label, remember=remember
        )
