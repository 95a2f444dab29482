"""From a saved model to a fitted estimator."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from dmmi.additive import AdditiveClassifier, AdditiveRegressor, AdditiveSurvival
from dmmi.estimator import Estimator
from dmmi.mmi import MMIClassifier, MMIRegressor, NearNetMMIRegressor
from dmmi.ssam import SSAMRegressor
from dmmi.store import Folder, Location, read_model

_ESTIMATORS: tuple[type[Estimator], ...] = (
    AdditiveClassifier,
    AdditiveRegressor,
    AdditiveSurvival,
    MMIClassifier,
    MMIRegressor,
    NearNetMMIRegressor,
    SSAMRegressor,
)


def estimator_classes() -> dict[str, type[Estimator]]:
    """All that `load` may build: dmmi's public estimators. Importing them registers their records."""
    return {cls.__name__: cls for cls in _ESTIMATORS}


def load(
    path: Location, *, storage_options: dict[str, Any] | None = None, **functions: Callable[..., Any] | None
) -> Any:
    """Read a model that `save` wrote. Nothing in the store is run as code.

    Parameters
    ----------
    path : path or fsspec URL
        A model's folder or zip file.
    storage_options : dict, optional
        For the URL's file system, such as its credentials.
    **functions : callable
        Any parameter that was a function and that prediction needs, such as `kernel=f`. Code is never stored.

    Returns
    -------
    estimator
        Of the class that was saved, fitted, with `cache=None`.

    Raises
    ------
    FileNotFoundError
        If there is nothing at `path`.
    ValueError
        If the store is damaged, is newer than this dmmi or is not a model, or if a function is missing
        or is not the model's.
    """
    classes = estimator_classes()
    for name in functions:
        if not any(name in cls._prediction_functions for cls in classes.values()):
            raise TypeError(f"load() got an unexpected keyword argument {name!r}")
    place = Folder(path, storage_options)
    saved = read_model(place)
    cls = classes.get(saved.estimator)
    names = set() if cls is None else cls().get_params().keys()
    if cls is None or not saved.parameters.keys() <= names:
        raise ValueError(f"The {saved.estimator} in {place} comes from a newer dmmi: upgrade to load it.")
    # A parameter added since the save does as that version did, whatever its default is now.
    lacking = names - saved.parameters.keys()
    added = {name: value for name, value in cls._added_parameters.items() if name in lacking}
    saved = replace(saved, parameters=saved.parameters | added)
    estimator = cls(**saved.parameters)
    estimator._restore(saved, {name: f for name, f in functions.items() if f is not None}, str(place))
    return estimator
