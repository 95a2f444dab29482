"""Checks of the additive model's parameters."""

from contextlib import suppress
from typing import Any

import numpy as np

from dmmi._parameters import (
    check_choice,
    check_flag,
    check_integer,
    check_positive,
    is_integer,
    is_number,
    refuse,
)
from dmmi.data import Accepts
from dmmi.data.table import Table
from dmmi.ssam._lasso.path import SOLVERS
from dmmi.ssam._shrunk.kernels import KERNELS


def accepted_columns(basis: str) -> Accepts:
    anova = basis == "anova"
    return Accepts(missing=anova, levels=anova, ordered=anova, who=f'SSAMRegressor(basis="{basis}")')


def check_kernel(kernel: Any) -> None:
    if not (callable(kernel) or (isinstance(kernel, str) and kernel in KERNELS)):
        raise refuse("kernel", kernel, "a callable k(U, V)", KERNELS)


def check_bandwidth(bandwidth: Any) -> None:
    if not (is_number(bandwidth) and 1e-6 <= bandwidth <= 1e6):
        raise refuse("bandwidth", bandwidth, "a number from 1e-6 to 1e6")


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def check_parameters(estimator: Any) -> None:
    check_choice("basis", estimator.basis, ("anova", "shrunk"))
    anova = estimator.basis == "anova"
    check_integer("order", estimator.order)
    check_kernel(estimator.kernel)
    if anova and estimator.order > 2:
        raise refuse("order", estimator.order, '1 or 2 unless basis="shrunk"')
    if anova and estimator.kernel != "gaussian":
        raise refuse("kernel", estimator.kernel, '"gaussian" unless basis="shrunk"')
    check_bandwidth(estimator.bandwidth)
    check_choice("solver", estimator.solver, SOLVERS)
    check_flag("fit_intercept", estimator.fit_intercept)
    check_positive("tol", estimator.tol)
    check_integer("max_iter", estimator.max_iter)
    check_flag("clip", estimator.clip)
    terms = estimator.terms
    if terms is not None and not (_is_list(terms) or isinstance(terms, set | range)):
        raise refuse("terms", terms, "a list of tuples of features", [None])
    if terms is not None and len(terms) == 0:
        raise refuse("terms", terms, "a list of at least one tuple of features", [None])
    stages = 1 if not anova else 2 if estimator.order == 1 and terms is None else 3
    alpha = estimator.alpha
    if not (isinstance(alpha, str) and alpha == "cv"):
        values = list(alpha) if _is_list(alpha) else [alpha]
        if not (1 <= len(values) <= stages and all(is_number(value) and value > 0 for value in values)):
            several = f", or up to {stages} of them (one a stage)," if stages > 1 else ""
            raise refuse("alpha", alpha, f"a positive, finite number{several}", ["cv"])


def stage_alphas(alpha: Any, stages_of_a_float: int) -> tuple[float, ...] | None:
    if isinstance(alpha, str):
        return None
    return tuple(map(float, alpha)) if _is_list(alpha) else (float(alpha),) * stages_of_a_float


def locate_terms(terms: Any, table: Table, longest: int | None) -> tuple[tuple[int, ...], ...] | None:
    """Each distinct term as ascending positions. A feature is given by its name, or else its position."""
    if terms is None:
        return None
    places = {feature.label: place for place, feature in enumerate(table.features)}

    def locate(feature: Any) -> int:
        with suppress(KeyError, TypeError):  # not a name, or not even hashable
            return places[feature]
        if is_integer(feature) and 0 <= feature < len(places):
            table.check_positions("terms")
            return int(feature)
        raise ValueError(f"terms names {feature!r}, which is not among the {len(places)} features of X.")

    located = set()
    for term in terms:
        several = np.iterable(term) and not isinstance(term, str)
        features = [locate(feature) for feature in (term if several else [term])]
        if not features or len(set(features)) < len(features):
            raise ValueError(f"Each of terms needs one or more distinct features; got {term!r}.")
        if longest is not None and len(features) > longest:
            raise ValueError(
                f'terms may have at most {longest} features unless basis="shrunk"; got {term!r}.'
            )
        located.add(tuple(sorted(features)))
    return tuple(sorted(located))
