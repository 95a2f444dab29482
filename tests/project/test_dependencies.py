"""What pyproject.toml declares, against what the package imports and where wheels exist."""

import ast
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
REQUIRED = [Requirement(text) for text in PROJECT["dependencies"]]
OPTIONAL = [Requirement(text) for extra in PROJECT["optional-dependencies"].values() for text in extra]


def imported_libraries():
    for path in (ROOT / "dmmi").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
                yield from (name.partition(".")[0] for name in names)


def required_on(**platform):
    return [need for need in REQUIRED if not need.marker or need.marker.evaluate(platform)]


def test_every_imported_library_is_declared():
    declared = {requirement.name.replace("scikit-learn", "sklearn") for requirement in REQUIRED + OPTIONAL}
    only_for_their_own_objects = {"cftime", "polars"}
    assert set(imported_libraries()) - sys.stdlib_module_names - declared - only_for_their_own_objects == {
        "dmmi"
    }


@pytest.mark.parametrize(
    ("python", "machine", "has_wheels"),
    [
        ("3.11", "x86_64", True),
        ("3.12", "aarch64", True),
        ("3.13", "arm64", True),
        ("3.14", "AMD64", True),
        ("3.15", "x86_64", False),
        ("3.13", "ARM64", False),
        ("3.13", "ppc64le", False),
    ],
)
def test_only_the_solvers_are_left_out_and_only_where_they_have_no_wheels(python, machine, has_wheels):
    needs = required_on(python_version=python, platform_machine=machine)
    left_out = {need.name for need in REQUIRED} - {need.name for need in needs}
    assert left_out == (set() if has_wheels else {"cvxpy", "highspy", "ortools"})


@pytest.mark.parametrize(
    ("system", "machine", "newest"),
    [("darwin", "x86_64", "0.62.1"), ("darwin", "arm64", "0.63.0"), ("linux", "x86_64", "0.63.0")],
)
def test_only_an_intel_mac_is_held_to_the_last_numba_with_a_wheel_for_it(system, machine, newest):
    needs = required_on(python_version="3.13", sys_platform=system, platform_machine=machine)
    numba = [need.specifier for need in needs if need.name == "numba"]
    assert max(v for v in ("0.62.1", "0.63.0") if all(v in allowed for allowed in numba)) == newest
