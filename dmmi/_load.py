"""From a saved model to a fitted estimator."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dmmi.estimator._fitted import NotSaved, probe_rows
from dmmi.mmi import MMIRegressor, NearNetMMIRegressor
from dmmi.ssam import SSAMRegressor
from dmmi.store import Folder, Location, read_model

_ESTIMATORS = {cls.__name__: cls for cls in (SSAMRegressor, MMIRegressor, NearNetMMIRegressor)}


def load(
    path: Location,
    *,
    kernel: Callable[..., Any] | None = None,
    storage_options: dict[str, Any] | None = None,
) -> Any:
    """Read a model that `save` wrote. Nothing in the store is run as code.

    Parameters
    ----------
    path : path or fsspec URL
    kernel : callable, optional
        For a model fitted with a callable kernel, which is never stored: that function.
    storage_options : dict, optional
        For the URL's file system, such as its credentials.

    Returns
    -------
    SSAMRegressor, MMIRegressor or NearNetMMIRegressor
        Fitted, with `cache=None`.

    Raises
    ------
    FileNotFoundError
        If there is nothing at `path`.
    ValueError
        If the store is damaged, is newer than this dmmi or is not a model, or if `kernel` is not the model's.
    """
    folder = Folder(path, storage_options)
    saved = read_model(folder)
    cls = _ESTIMATORS.get(saved.estimator)
    if cls is None or not saved.parameters.keys() <= cls().get_params().keys():
        raise ValueError(f"The {saved.estimator} in {folder} comes from a newer dmmi: upgrade to load it.")
    estimator = cls(**saved.parameters)
    if isinstance(saved.parameters.get("kernel"), NotSaved):
        if not callable(kernel):
            raise ValueError(
                f"The model in {folder} was fitted with a callable kernel, and code is never saved. "
                "Pass the same function: dmmi.load(path, kernel=...)."
            )
        estimator.set_params(kernel=kernel)
    elif kernel is not None:
        raise ValueError(f"The model in {folder} has no callable kernel. Load it without `kernel`.")
    estimator._adopt(saved.fitted, saved.parameters)
    if saved.probe is not None:
        found = estimator._model.predict(probe_rows(saved.fitted.schema))
        if not np.allclose(found, saved.probe, rtol=1e-9, atol=1e-6 * saved.fitted.schema.target.sd):
            raise ValueError(f"This kernel is not the one with which the model in {folder} was fitted.")
    return estimator
