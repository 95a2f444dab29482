"""Which tables each comparison runs on, and against which peers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from benchmarks.tables.problems import (
    LARGE,
    SMALL,
    Problem,
    from_split,
    generated_problem,
    large_problem,
    motor_problem,
    small_problem,
)
from benchmarks.tables.splits import read_tables

Loader = Callable[[Path], Problem]
"""Reads a problem, given the data folder."""

QUANTILES = (0.1, 0.9)
MOTOR_PAIRS = (("DrivAge", "BonusMalus"), ("VehAge", "VehPower"))
"""The interactions that dmmi and `mgcv::bam` are both given."""

_MONOTONE_TABLES = ("windsor", "auto_mpg", "diabetes", "concrete", "ames", "computers", "ccpp", "diamonds")
# Model-labelled, but for compas's, which are those of the papers on monotone networks.
SCORECARD_DIRECTIONS = {
    "compas": {"priors_count": 1, "juv_fel_count": 1, "juv_misd_count": 1, "juv_other_count": 1},
    "modeldata/credit_data": {
        "Seniority": 1,
        "Income": 1,
        "Assets": 1,
        "Debt": -1,
        "Expenses": -1,
        "Amount": -1,
    },
    "adult": {"education_num": 1, "capital_gain": 1, "hours_per_week": 1},
}


@dataclass(frozen=True)
class Suite:
    name: str
    tables: Mapping[str, Loader]
    peers: tuple[str, ...]
    stand_in: Callable[[], Problem]
    """The one table of a quick run."""


def _small(kind: str) -> dict[str, Loader]:
    return {name: lambda data, name=name: small_problem(kind, name) for name in SMALL[kind]}


def _large(kind: str) -> dict[str, Loader]:
    return {name: partial(large_problem, name=name) for name in LARGE[kind]}


def _quantile(data: Path, name: str, quantile: float) -> Problem:
    problem = motor_problem(data, "gamma") if name == "motor" else large_problem(data, name)
    return problem.at_quantile(quantile)


def _monotone(data: Path, name: str) -> Problem:
    return from_split(read_tables(data / "monotone")[name])


def _scorecard(data: Path, name: str) -> Problem:
    return replace(TWO_CLASSES.tables[name](data), directions=SCORECARD_DIRECTIONS[name])


def _generated(loss: str, **changes: object) -> Callable[[], Problem]:
    return lambda: replace(generated_problem(loss), **changes)


def _motor(name: str, loss: str) -> Suite:
    tables = {"motor": partial(motor_problem, loss=loss)}
    return Suite(name, tables, ("glum", "superglm", "LightGBM"), _generated(loss))


_REGRESSION_PEERS = ("SSAM", "EBM", "LightGBM")
_CLASS_PEERS = ("EBM", "LightGBM")

LARGE_REGRESSION = Suite(
    "large regression", _large("regression"), _REGRESSION_PEERS, _generated("squared_error")
)
SMALL_REGRESSION = Suite(
    "small regression", _small("regression"), _REGRESSION_PEERS, _generated("squared_error")
)
TWO_CLASSES = Suite("two classes", _small("binary") | _large("binary"), _CLASS_PEERS, _generated("log_loss"))
MORE_CLASSES = Suite(
    "more classes",
    _small("multiclass") | _large("multiclass"),
    _CLASS_PEERS,
    partial(generated_problem, "log_loss", n_classes=3),
)
COUNTS = Suite("counts", _small("count"), ("EBM", "LightGBM", "glum", "superglm"), _generated("poisson"))
CLAIM_FREQUENCY = _motor("claim frequency", "poisson")
CLAIM_SIZE = _motor("claim size", "gamma")
PURE_PREMIUM = _motor("pure premium", "tweedie")
GIVEN_TERMS = replace(CLAIM_FREQUENCY, name="given terms", peers=("bam",))
QUANTILE_TABLES = Suite(
    "quantiles",
    {
        f"{name}, {quantile}": partial(_quantile, name=name, quantile=quantile)
        for name in ("motor", "cpu_act", "california")
        for quantile in QUANTILES
    },
    ("Quantile boosting", "LightGBM"),
    lambda: generated_problem("gamma").at_quantile(0.9),
)
MONOTONE = Suite(
    "monotone",
    {name: partial(_monotone, name=name) for name in _MONOTONE_TABLES},
    ("XGBoost",),
    _generated("squared_error", directions={"a": 1, "b": -1}),
)
SCORECARDS = Suite(
    "scorecards",
    {name: partial(_scorecard, name=name) for name in SCORECARD_DIRECTIONS},
    ("XGBoost", "EBM"),
    _generated("log_loss", directions={"a": 1}),
)

SUITES = (
    COUNTS,
    TWO_CLASSES,
    MORE_CLASSES,
    SMALL_REGRESSION,
    MONOTONE,
    SCORECARDS,
    LARGE_REGRESSION,
    QUANTILE_TABLES,
    CLAIM_SIZE,
    CLAIM_FREQUENCY,
    PURE_PREMIUM,
    GIVEN_TERMS,
)
