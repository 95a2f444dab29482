"""Predictive models that a person can read."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dmmi._version import __version__

if TYPE_CHECKING:
    from dmmi import datasets, exceptions, isotonic, mmi
    from dmmi._load import load
    from dmmi.additive import AdditiveClassifier, AdditiveRegressor, AdditiveSurvival, Bins, Cyclic, combine
    from dmmi.isotonic import isotonic_regression
    from dmmi.mmi import MMIClassifier, MMIRegressor, NearNetMMIRegressor
    from dmmi.report import ValidationReport
    from dmmi.ssam import SSAMRegressor, shrunk_design
    from dmmi.store import cache_size, clear_cache

__all__ = [
    "AdditiveClassifier",
    "AdditiveRegressor",
    "AdditiveSurvival",
    "Bins",
    "Cyclic",
    "MMIClassifier",
    "MMIRegressor",
    "NearNetMMIRegressor",
    "SSAMRegressor",
    "ValidationReport",
    "__version__",
    "cache_size",
    "clear_cache",
    "combine",
    "datasets",
    "exceptions",
    "isotonic",
    "isotonic_regression",
    "load",
    "mmi",
    "shrunk_design",
]

# Each name is imported when first used, so a worker or a script loads only the family that it needs.
_MODULES = ("datasets", "exceptions", "isotonic", "mmi", "ssam")
_HOMES = {
    "AdditiveClassifier": "additive",
    "AdditiveRegressor": "additive",
    "AdditiveSurvival": "additive",
    "Bins": "additive",
    "Cyclic": "additive",
    "MMIClassifier": "mmi",
    "MMIRegressor": "mmi",
    "NearNetMMIRegressor": "mmi",
    "SSAMRegressor": "ssam",
    "ValidationReport": "report",
    "cache_size": "store",
    "clear_cache": "store",
    "combine": "additive",
    "isotonic_regression": "isotonic",
    "load": "_load",
    "shrunk_design": "ssam",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"dmmi.{name}")
    if name in _HOMES:
        return getattr(import_module(f"dmmi.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'dmmi' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_MODULES})
