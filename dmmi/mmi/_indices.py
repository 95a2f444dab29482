"""Indices as both monotone models form them, and how much each feature matters through them."""

from collections.abc import Callable, Iterable

import numpy as np

from dmmi._types import Floats


def project(X: Floats, M: Floats, features: Iterable[int] | None = None) -> Floats:
    """`X[:, features] @ M[features]`, by default over all features, summed in one order.

    BLAS rounds a row differently in different batches. An isotonic link steps at its points, so that
    would move a prediction by a whole step, in either direction.
    """
    indices = np.zeros((M.shape[1], len(X)))
    for feature in range(len(M)) if features is None else features:
        indices += M[feature, :, None] * X[:, feature]
    return indices.T


def importances(
    link: Callable[[Floats], Floats], Z: Floats, M: Floats, weight: Floats, unit: float
) -> Floats:
    """Shares of the root mean square change in `link(Z @ M)` when a column of Z is held at zero.

    `unit` is the size of y. A feature in use has a positive share.
    """
    indices = project(Z, M)
    changes = np.zeros(len(M))
    whole = link(indices)
    for feature in np.flatnonzero(M.any(axis=1)):
        change = (whole - link(indices - np.outer(Z[:, feature], M[feature]))) / unit
        changes[feature] = max(np.sqrt(np.average(change**2, weights=weight)), 1e-12)
    return changes / (changes.sum() or 1.0)
