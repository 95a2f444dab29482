"""Checks of the lasso's parameters."""

from typing import Any

import numpy as np

from dmmi._parameters import check_choice, check_flag, check_integer, check_positive, is_number, refuse
from dmmi.data import Accepts
from dmmi.data.table import Table
from dmmi.ssam._lasso.path import SOLVERS
from dmmi.ssam._settings import Settings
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


def read_settings(estimator: Any, table: Table) -> Settings:
    """From parameters that have been checked, all but the features that `terms` names."""
    anova = estimator.basis == "anova"
    alpha = estimator.alpha
    terms = None if estimator.terms is None else table.find_terms(estimator.terms, "terms")
    for term in terms or ():
        if anova and len(term) > 2:
            labels = tuple(table.labels[feature] for feature in term)
            raise ValueError(f'terms may have at most 2 features unless basis="shrunk"; got {labels!r}.')
    order = int(estimator.order) if terms is None else 2
    alphas = None
    if not isinstance(alpha, str):
        # One float serves the main effects' stage and the pairs', and leaves out the reweighting.
        alphas = tuple(map(float, alpha)) if _is_list(alpha) else (float(alpha),) * (order if anova else 1)
    return Settings(
        alphas=alphas,
        order=order,
        terms=terms,
        kernel=estimator.kernel,
        bandwidth=float(estimator.bandwidth),
        fit_intercept=bool(estimator.fit_intercept),
        solver=estimator.solver,
        tol=float(estimator.tol),
        max_iter=int(estimator.max_iter),
    )
