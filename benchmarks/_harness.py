"""What every benchmark module uses: its arguments, its data, and the page that it writes.

def main() -> None:
    with benchmark("speed", "Speed of a fit", peers=["skglm"]) as bench:
        X, y = make_problem(bench.size(20_000, quick=200))
        model, seconds = timed(lambda: fit(X, y), repeats=3, warm_up=True)
        bench.section("One fit", "What was run, and how.")
        bench.table([{"Rows": len(y), "Seconds": seconds}])
        bench.target("One fit", seconds, at_most=1, unit="s")
"""

import argparse
import inspect
import json
import math
import os
import platform
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Integral, Real
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import psutil
from threadpoolctl import threadpool_info

from benchmarks._measure import (
    geometric_mean,
    in_fresh_process,
    installed_version,
    loopback_cluster,
    peak_gb,
    timed,
)
from benchmarks.tables.splits import Split, generated_tables, read_tables

__all__ = [
    "Benchmark",
    "Split",
    "benchmark",
    "geometric_mean",
    "in_fresh_process",
    "loopback_cluster",
    "peak_gb",
    "show",
    "timed",
]

T = TypeVar("T")

PAGES = Path(__file__).parents[1] / "docs" / "benchmarks"
NEEDS_DATA = 3  # the exit status of a benchmark that was given no data folder
_ALWAYS_RECORDED = ("dmmi", "numpy", "scipy", "numba", "scikit-learn", "dask")
# Read at the start, since Dask sets some of them here when it starts workers.
_BLAS_SETTINGS = "".join(
    f", `{name}={os.environ[name]}`"
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS")
    if name in os.environ
)


def show(value: Any, digits: int = 3) -> str:
    """A table's cell: a few significant digits, and a dash for what was not measured."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{value:,}"
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return "–"
    if isinstance(value, Real):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.{digits}g}"
    return str(value).replace("|", "\\|")


def _markdown(rows: Any) -> str:
    frame = pd.DataFrame(rows)
    if any(frame.index.names):
        frame = frame.reset_index()
    rule = ["---:" if pd.api.types.is_numeric_dtype(dtype) else "---" for dtype in frame.dtypes]
    cells = [map(show, frame.columns), rule, *(map(show, row) for row in frame.itertuples(index=False))]
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


@dataclass
class Benchmark:
    """One run's settings, and its page so far. All that is added to the page is printed too."""

    name: str
    quick: bool
    data: Path | None
    output: Path
    parts: Sequence[str] = ()
    """Those that the command line chose, in a benchmark that has parts."""
    switches: Sequence[str] = ()
    """Those of the benchmark's own flags that the command line gave."""
    _blocks: list[str] = field(default_factory=list)
    _targets: list[dict[str, str]] = field(default_factory=list)
    _read_data: bool = False

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def data_folder(self) -> Path:
        if self.data is None:
            print(f"{self.name} needs real tables: pass --data FOLDER, or --quick.", file=sys.stderr)
            raise SystemExit(NEEDS_DATA)
        self._read_data = True
        return self.data

    def tables(self, collection: str) -> dict[str, Split]:
        """The "paper" or "monotone" tables by name. In quick mode, one small table named "generated"."""
        if self.quick:
            return generated_tables(monotone=collection == "monotone")
        tables = read_tables(self.data_folder() / collection)
        if not tables:
            raise SystemExit(f"There is no CSV file in {self.data_folder() / collection}.")
        return tables

    def published(self) -> pd.DataFrame:
        """The test MSE in the SSAM paper: a row a table, a column a method. In quick mode, ones."""
        if self.quick:
            return pd.DataFrame(1.0, ["generated"], ["SSAM", "SALSA", "COSSO", "SpAM", "Lasso", "RMR"])
        return pd.read_csv(self.data_folder() / "published.csv", index_col="set")

    def text(self, markdown: str) -> None:
        self._blocks.append(inspect.cleandoc(markdown))
        print(self._blocks[-1], end="\n\n", flush=True)

    def section(self, heading: str, method: str) -> None:
        self.text(f"## {heading}")
        self.text(method)

    def table(self, rows: Any) -> None:
        """A DataFrame (its index is shown if it has a name), or a list of dicts."""
        self.text(_markdown(rows))

    def plot(self, figure: Any, name: str, caption: str) -> None:
        file = f"{self.name}-{name}.png"
        figure.savefig(self.output / file, dpi=110, bbox_inches="tight")
        self.text(f"![{caption}]({file})")

    def target(
        self,
        what: str,
        value: float,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
        unit: str = "",
        digits: int = 3,
    ) -> None:
        """A figure and its bounds. NaN, for a run that did not finish, is a miss."""
        bounds = {"at least": at_least, "at most": at_most}
        goal = " and ".join(
            f"{word} {show(bound, digits)}" for word, bound in bounds.items() if bound is not None
        )
        if not goal:
            raise ValueError(f"The target {what!r} needs at_least or at_most.")
        met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
        self.check(what, met, measured=f"{show(value, digits)} {unit}".strip(), goal=f"{goal} {unit}".strip())

    def unmeasured(self, what: str, goal: str) -> None:
        """A target whose peer has not been recorded."""
        self._targets.append({"What": what, "Target": goal, "Measured": "–", "Result": "**not measured**"})

    def check(self, what: str, met: bool, *, measured: str, goal: str) -> None:
        """A target that is not a bound on one number. `met` must be computed from the run."""
        result = "met" if met else "**missed**"
        self._targets.append({"What": what, "Target": goal, "Measured": measured, "Result": result})

    def run_parts(self, parts: Mapping[str, Callable[["Benchmark"], None]]) -> None:
        """Run the chosen parts. The others keep their last results, from `<name>.json` beside the page."""
        file = self.output / f"{self.name}.json"
        saved = json.loads(file.read_text(encoding="utf-8")) if file.exists() else {}
        for name in self.parts:
            part = Benchmark(self.name, self.quick, self.data, self.output)
            parts[name](part)
            saved[name] = {"blocks": part._blocks, "targets": part._targets, "read_data": part._read_data}
            file.write_text(json.dumps(saved, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
        for name in parts:
            result = saved.get(name, {"blocks": [f"The part `{name}` has not been run."], "targets": []})
            self._blocks += result["blocks"]
            self._targets += result["targets"]
            self._read_data |= result.get("read_data", False)

    def _write(self, title: str, peers: Sequence[str]) -> None:
        targets = ["## Targets", _markdown(self._targets)] if self._targets else []
        flags = " --quick" * self.quick + " --data FOLDER" * self._read_data
        flags += "".join(f" --{switch}" for switch in self.switches)
        packages = ", ".join(
            f"{name} {installed_version(name)}" for name in dict.fromkeys([*_ALWAYS_RECORDED, *peers])
        )
        setup = (
            f"- Written by `python -m benchmarks {self.name}{flags}`.\n"
            f"- {_hardware()}\n"
            f"- Python {platform.python_version()}, {packages}."
        )
        page = self.output / f"{self.name}.md"
        blocks = [f"# {title}", *targets, *self._blocks, "## Set-up", setup]
        page.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")
        print(*targets, f"Wrote {page}", sep="\n\n")


def _hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    blas = {
        f"{pool['internal_api']} {pool['version']} ({pool.get('architecture', 'default')} kernel)"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}. "
        f"BLAS: {', '.join(sorted(blas)) or 'not identified'}{_BLAS_SETTINGS}."
    )


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data", type=Path, help="the folder that holds paper/, monotone/, large/, suite/ and published.csv"
    )
    parser.add_argument(
        "--quick", action="store_true", help="tiny sizes and generated tables; times nothing well"
    )
    parser.add_argument("--output", type=Path, help="docs/benchmarks, or with --quick a temporary folder")
    return parser


def output_folder(arguments: argparse.Namespace) -> Path:
    folder = arguments.output or (Path(tempfile.mkdtemp(prefix="dmmi-bench-")) if arguments.quick else PAGES)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def benchmark(
    name: str, title: str, peers: Sequence[str] = (), parts: Sequence[str] = (), **switches: str
) -> Iterator[Benchmark]:
    """Read the command line, and write `<name>.md` if the block ends without an error.

    `name` is its key in `MODULES`. `peers` are the distributions whose versions the page records.
    `parts` are the names that `--only` may choose among. `switches` are further flags, with their help.
    """
    os.environ.setdefault("MPLBACKEND", "Agg")
    parser = argument_parser(title)
    if parts:
        parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="run these parts alone")
    for switch, meaning in switches.items():
        parser.add_argument(f"--{switch}", action="store_true", help=meaning)
    arguments = parser.parse_args()
    given = [switch for switch in switches if getattr(arguments, switch)]
    chosen = arguments.only if parts else ()
    bench = Benchmark(name, arguments.quick, arguments.data, output_folder(arguments), chosen, given)
    yield bench
    bench._write(title, peers)
