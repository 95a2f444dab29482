"""Runs SCIP so that Ctrl-C, or a cancelled fit, stops it.

SCIP drops Ctrl-C. OR-Tools' interrupter prints errors at each solve, and waits for a linear program that
can take minutes. So a small program gets a moment on a thread, and any other a process that can be killed.
That process runs this file, which imports nothing of dmmi so that it starts quickly.
"""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import timedelta
from threading import Thread
from typing import Any

from ortools.math_opt.python import mathopt
from ortools.math_opt.solvers.gscip.gscip_pb2 import GScipParameters

# The termination reason's name, the leading variables' values if there is a solution, and the lower bound.
Outcome = tuple[str, list[float] | None, float]

_SMALL = 1_000  # variables
_MOMENT = 1.5  # seconds
_LONGEST = 1e8  # SCIP takes no infinite limit


def solve(
    model: mathopt.Model,
    start: list[float],
    n_leading: int,
    gap: float,
    seconds: float,
    check: Callable[[], None],
) -> Outcome:
    """Minimise from `start`, branching on the leading variables first. `check` raises to stop the solve."""
    deadline = time.monotonic() + seconds
    task = model.export_model(), start, n_leading, gap
    with ThreadPoolExecutor(1) as thread:
        if len(start) <= _SMALL:
            outcome = thread.submit(_run, *task, min(seconds, _MOMENT)).result()
            seconds = deadline - time.monotonic()
            if outcome[0] in ("OPTIMAL", "INFEASIBLE") or seconds <= 0:
                return outcome
        command = [sys.executable, "-P", __file__]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True) as child:
            try:
                answer = thread.submit(_ask, child, (*task, seconds))
                while not wait([answer], timeout=0.05).done:
                    check()
            finally:
                child.kill()
            return answer.result()


def _ask(child: Any, task: tuple[Any, ...]) -> Outcome:
    try:
        pickle.dump(task, child.stdin)
        child.stdin.flush()
        return pickle.load(child.stdout)
    except (EOFError, BrokenPipeError) as error:
        raise RuntimeError(f"SCIP's process ended with status {child.wait()} and no answer.") from error


def _run(proto: Any, start: list[float], n_leading: int, gap: float, seconds: float) -> Outcome:
    model = mathopt.Model.from_model_proto(proto)
    variables = [model.get_variable(place) for place in range(len(start))]
    # The start is nearly always optimal already, so the effort goes to the proof.
    fast, off = GScipParameters.FAST, GScipParameters.OFF
    parameters = mathopt.SolveParameters(
        time_limit=timedelta(seconds=min(seconds, _LONGEST)),
        relative_gap_tolerance=0.0,
        absolute_gap_tolerance=gap,
        threads=1,
        random_seed=0,
        gscip=GScipParameters(heuristics=off, presolve=fast, separating=fast),
    )
    advice = mathopt.ModelSolveParameters(
        solution_hints=[mathopt.SolutionHint(variable_values=dict(zip(variables, start, strict=True)))],
        branching_priorities=dict.fromkeys(variables[:n_leading], 1),
    )
    try:
        result = mathopt.solve(model, mathopt.SolverType.GSCIP, params=parameters, model_params=advice)
    except AttributeError as error:  # OR-Tools fails while it reports a rejected model
        raise RuntimeError(f"SCIP rejected the program: {error.__context__}") from error
    values = result.variable_values(variables[:n_leading]) if result.has_primal_feasible_solution() else None
    return result.termination.reason.name, values, result.termination.objective_bounds.dual_bound


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    _task = pickle.load(sys.stdin.buffer)
    Thread(target=_end_with_parent, daemon=True).start()
    pickle.dump(_run(*_task), sys.stdout.buffer)
    sys.stdout.flush()
