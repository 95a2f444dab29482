"""Which part of dmmi may import what, and when."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "dmmi"

# The parts that each part may import. All may use the small private modules, such as `_types`.
BELOW = {"runtime", "data", "terms", "losses"}
MAY_IMPORT = {
    "runtime": set(),
    "datasets": set(),
    "terms": set(),
    "losses": set(),
    "isotonic": {"runtime"},
    "data": {"runtime"},
    "intervals": BELOW,
    "store": BELOW,
    "report": BELOW,
    "export": BELOW,
    "estimator": BELOW | {"report", "store", "intervals", "export"},
    "additive": BELOW | {"report", "export", "estimator", "intervals"},
    "ssam": BELOW | {"report", "export", "estimator"},
    "mmi": BELOW | {"report", "export", "estimator", "isotonic"},
}
# The rooms of the additive fit. Each may import only those before it, and the settings and tuning.
ROOMS = ["rows", "prior", "joint", "search", "monotone", "model", "answers", "changes", "survival"]
EDGE = {"sklearn", "pandas", "xarray", "zarr"}
HEAVY = {"cvxpy", "ortools", "distributed", "matplotlib", "zarr", "xarray"}


def imports(path):
    """Every absolute name that a file imports, inside functions too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def files(part):
    found = [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]
    assert found
    return found


def run(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=PACKAGE.parent)
    assert done.returncode == 0, done.stderr
    return done


def test_every_package_has_a_rule():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} <= set(MAY_IMPORT)


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_imports_go_one_way(part):
    forbidden = tuple(f"dmmi.{other}." for other in set(MAY_IMPORT) - MAY_IMPORT[part] - {part})
    found = [(path.name, name) for path in files(part) for name in imports(path)]
    assert [(file, name) for file, name in found if f"{name}.".startswith(forbidden)] == []


def import_graph(folder):
    """For each module in this top folder, the modules that it imports."""
    paths = {
        ".".join(path.relative_to(folder.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in folder.rglob("*.py")
    }
    return {
        module: {name if name in paths else name.rpartition(".")[0] for name in imports(path)}
        for module, path in paths.items()
    }


def test_no_modules_import_each_other():
    graph = import_graph(PACKAGE)
    assert "dmmi.data._inputs" in graph["dmmi.data._grids"]
    TopologicalSorter(graph).prepare()  # raises CycleError, with the modules


@pytest.mark.parametrize("room", ROOMS)
def test_the_additive_fits_rooms_need_only_those_before_them(room):
    assert {path.parent.name for path in PACKAGE.glob("additive/*/__init__.py")} == set(ROOMS)
    allowed = {*ROOMS[: ROOMS.index(room) + 1], "_settings", "_limits", "tuning"}
    if room == "survival":  # an estimator of its own, on the whole fit
        allowed |= {"_fit", "_estimators", "_parameters", "_questions"}
    names = [name.split(".") for path in files(f"additive/{room}") for name in imports(path)]
    assert {name[2] for name in names if name[:2] == ["dmmi", "additive"]} <= allowed


@pytest.mark.parametrize("folder", ["dmmi/additive", "benchmarks", "docs"])
def test_few_files_lie_loose(folder):
    assert sum(path.is_file() for path in (PACKAGE.parent / folder).iterdir()) <= 14


@pytest.mark.parametrize("part", ["runtime", "terms", "losses", "isotonic", "additive", "ssam", "mmi"])
def test_numerics_know_no_table_or_estimator_library(part):
    for path in files(part):
        names = list(imports(path))
        if not any(name.startswith("dmmi.estimator.") for name in names):
            assert not EDGE & {name.split(".")[0] for name in names}, path


def test_default_fits_on_arrays_load_no_heavy_library():
    loaded = run(
        "import sys; from dmmi import *; data = datasets.make_monotone(n_samples=60, n_features=4)\n"
        "for model in SSAMRegressor(order=1), MMIRegressor(n_indices=1):\n"
        "    model.fit(data.X, data.y).predict(data.X)\n"
        "print(*sys.modules)"
    )
    assert not HEAVY & set(loaded.stdout.split())


@pytest.mark.parametrize("step", [1, -1], ids=["cvxpy first", "OR-Tools first"])
def test_cvxpy_and_or_tools_share_a_process(step):
    lines = ["import cvxpy", "from ortools.math_opt.python import mathopt"][::step]
    solve = """
x = cvxpy.Variable()
model = mathopt.Model()
model.minimize(model.add_integer_variable(lb=1.5, ub=5))
print(cvxpy.Problem(cvxpy.Minimize(x), [x >= 1]).solve(solver="HIGHS"))
print(mathopt.solve(model, mathopt.SolverType.GSCIP).objective_value())
"""
    done = run("\n".join([*lines, solve]))
    assert [float(value) for value in done.stdout.split()[-2:]] == [1, 2]  # HiGHS may print a banner
