"""Timing default fits under any commit of dmmi, each in a process of its own."""

import io
import json
import os
import pickle
import subprocess
import sys
import tarfile
from pathlib import Path

from benchmarks.tables.problems import Problem, generated_problem

CURRENT = Path(__file__).parents[2]

# It may use nothing that an old commit lacks.
_SERVER = """
import json, pickle, sys, time
from dmmi import AdditiveRegressor
while sys.stdin.buffer.peek(1):
    X, y, X_test, y_test, n_jobs = pickle.load(sys.stdin.buffer)
    cpu, wall = time.process_time(), time.perf_counter()
    model = AdditiveRegressor(n_jobs=n_jobs, verbose=False).fit(X, y)
    figures = {"cpu": time.process_time() - cpu, "wall": time.perf_counter() - wall}
    figures["error"] = float(((model.predict(X_test) - y_test) ** 2).mean())
    print(json.dumps(figures), flush=True)
"""


def checkout(commit: str, folder: Path) -> Path:
    """Put that commit's package in the folder."""
    archive = subprocess.check_output(["git", "archive", commit, "dmmi"], cwd=CURRENT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder


class FitTimer(subprocess.Popen):
    """A process with the dmmi that lies in a folder. Two can take turns, and so meet the same load."""

    def __init__(self, folder: Path) -> None:
        super().__init__(
            [sys.executable, "-W", "ignore", "-c", _SERVER],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(folder)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.fit(generated_problem("squared_error"), 1)  # so that compiling is not timed

    def fit(self, problem: Problem, n_jobs: int) -> dict[str, float]:
        """The CPU and wall seconds of a default fit, and its test MSE."""
        rows = problem.X_train, problem.y_train, problem.X_test, problem.y_test
        self.stdin.write(pickle.dumps((*rows, n_jobs)))
        self.stdin.flush()
        return json.loads(self.stdout.readline())
