"""The scikit-learn face of the lasso, in both bases."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dmmi.data import Accepts
from dmmi.data.names import term_names
from dmmi.data.table import HeldOut, Table
from dmmi.estimator import Regressor
from dmmi.exceptions import ConvergenceWarning, LimitWarning, warn
from dmmi.export import Recipe
from dmmi.report import FoldScore, TermView, Validation
from dmmi.ssam._anova.fit import fit_anova
from dmmi.ssam._model import SSAMModel
from dmmi.ssam._parameters import accepted_columns, check_parameters, read_settings
from dmmi.ssam._shrunk.fit import fit_shrunk


class SSAMRegressor(Regressor):
    """A sparse additive model with interactions: a lasso over kernels on single features and pairs.

    It minimises `‖y − b − Kw‖²/(2m) + alpha·‖w‖₁` over the m rows, where K's columns come from `basis`.

    Parameters
    ----------
    basis : {"anova", "shrunk"}
        "anova" gives main effects and true pair interactions at several widths, and takes levels and
        missing values. "shrunk" is the model of Liu, Chen and Huang (2020).
    alpha : "cv", float, or for "anova" one float a stage
        The penalty, in y's units; the paper's λ is `2·alpha`. With one float, "anova" runs its main
        effects' and its pairs' stages at that value, and does not reweight.
    order : int
        Features in a term: 1 or 2 for "anova" (at most), 1 to the number of features for "shrunk".
    terms : list of tuples of features, optional
        The only terms that may be used, by name or position. It overrides `order`.
    kernel : {"gaussian", "laplacian", "linear"} or callable
        "anova" takes only "gaussian". A callable `k(U, V)` gets a block's columns, in their own units,
        for some rows U and some centres V, and returns a matrix of shape `(len(U), len(V))`.
    bandwidth : float
        A multiple of the paper's rule, `4.5·sd·m^(−1/10)`.
    solver : {"working-set", "apg"}
        "apg" is the paper's accelerated proximal gradient, and far slower.
    fit_intercept : bool
    tol : float
        The bound on the duality gap divided by the objective.
    max_iter : int
        The most passes over all columns for one alpha.
    clip : bool
        Clip predictions to the training range of y.
    cv : int, splitter or list of splits
        A count shuffles the rows, or the groups.
    weight_type : {"relative", "counts"}
        Relative weights add no evidence, and their unit changes nothing. A count is a number of equal rows.
    coords : list of str, optional
        Coordinates of a Dataset to use as features too, such as `["lat", "time.dayofyear"]`.
    scheduler : {"auto", "threads", "distributed", "sync"}
        "auto" uses the active `distributed.Client` if there is one, and else threads.
    n_jobs : int
        Threads, as in scikit-learn.
    cache : path or fsspec URL, optional
        Where to keep results, so that a repeated or interrupted fit need not compute them again.
    verbose : bool or "auto"
        Whether to show progress. "auto" does so for long fits in a terminal or notebook.
    random_state : int, RandomState or None
        Seeds the folds and any sample of the rows.

    Attributes
    ----------
    terms_ : list of tuples of features
        The nonzero terms, strongest first.
    term_importances_ : array
        For "anova" each term's standard deviation, in y's units. For "shrunk" the sum of the absolute
        values of its coefficients.
    selected_features_ : list
    feature_importances_ : array
        The terms' importances, shared evenly among their features and scaled to sum to 1.
    intercept_ : float
    support_ : array of int
        Positions of the training rows used as centres; for "anova", of the row nearest to each centre.
    alpha_ : float
        The last stage's penalty.
    stage_alphas_ : tuple of float
        Given as `alpha`, it fits the same model again.
    held_out_score_ : float or None
        R² out of sample, with each fold at the penalty that the others choose. None if `alpha` was given.
    cv_results_ : dict of arrays
        `stage`, `alpha`, `mean_test_mse` and `std_test_mse`. They are empty if `alpha` was given.
    objective_, dual_gap_, n_iter_
        The last stage's objective, its duality gap divided by that, and its passes.
    """

    _view_type = TermView
    _prediction_functions = ("kernel",)

    def __init__(
        self,
        basis: str = "anova",
        *,
        alpha: str | float | Sequence[float] = "cv",
        order: int = 2,
        terms: Sequence[Any] | None = None,
        kernel: str | Callable[..., Any] = "gaussian",
        bandwidth: float = 1.0,
        solver: str = "working-set",
        fit_intercept: bool = True,
        tol: float = 1e-6,
        max_iter: int = 1000,
        clip: bool = False,
        cv: Any = 5,
        weight_type: str = "relative",
        coords: Sequence[str] | None = None,
        scheduler: str = "auto",
        n_jobs: int | None = -1,
        cache: Any = None,
        verbose: bool | str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.basis = basis
        self.alpha = alpha
        self.order = order
        self.terms = terms
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.solver = solver
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.clip = clip
        self.cv = cv
        self.weight_type = weight_type
        self.coords = coords
        self.scheduler = scheduler
        self.n_jobs = n_jobs
        self.cache = cache
        self.verbose = verbose
        self.random_state = random_state

    def _check_parameters(self) -> None:
        check_parameters(self)

    def _accepts(self) -> Accepts:
        return accepted_columns(self.basis)

    def _uses_folds(self) -> bool:
        return isinstance(self.alpha, str)

    def _fit_model(self, table: Table) -> tuple[SSAMModel, HeldOut | None]:
        fit = fit_anova if self.basis == "anova" else fit_shrunk
        model, held_out, *_ = fit(table, read_settings(self, table))
        if self.clip:
            model = replace(model, bounds=(table.target.low, table.target.high))
            if held_out is not None:
                clipped = np.clip(held_out.prediction, table.target.low, table.target.high)
                held_out = replace(held_out, prediction=clipped)
        if held_out is not None:
            model = replace(
                model, score=FoldScore.of(held_out.rows, held_out.prediction, model.loss, table.n_folds)
            )
        return model, held_out

    def _bind(self, model: SSAMModel) -> SSAMModel:
        return model.using(self.kernel)

    def _expose(self, model: SSAMModel) -> None:
        labels = self._labels
        report = model.report
        self.terms_ = [tuple(labels[feature] for feature in term) for term in model.terms]
        self.term_importances_ = model.term_importances.copy()
        self.intercept_ = model.intercept
        self.support_ = model.support.copy()
        self.stage_alphas_ = report.stage_alphas
        self.alpha_ = report.stage_alphas[-1]
        self.cv_results_ = {name: values.copy() for name, values in report.cv_results.items()}
        self.held_out_score_ = model.score and model.score.share_explained
        self.objective_ = report.objective
        self.dual_gap_ = report.gap
        self.n_iter_ = report.n_iter

    def _warn(self, model: SSAMModel) -> None:
        for message in model.report.limits:
            warn(message, LimitWarning)
        if not model.report.worst_gap <= self.tol:
            apg = self.solver == "apg"
            advice = 'Use solver="working-set", or raise' if apg else "Raise alpha (it is in y's units),"
            warn(
                f"The solver stopped with a relative duality gap of {model.report.worst_gap:.2g}, above "
                f"tol={self.tol:g}. {advice} max_iter or tol.",
                ConvergenceWarning,
            )

    def _empty_advice(self) -> str | None:
        if self._uses_folds():
            return None
        return "alpha, which is in y's units, may be too large: lower it, or leave it to cross-validation."

    def _validation(self) -> Validation:
        results = self.cv_results_
        errors = results["mean_test_mse"], results["std_test_mse"]
        stages = [f"stage {stage}" for stage in results["stage"]]
        return Validation("alpha", results["alpha"], *errors, stages, self.stage_alphas_, is_penalty=True)

    def _recipe(self) -> Recipe:
        if not self._model.sums:
            raise ValueError(
                'SSAMRegressor(basis="shrunk") cannot be exported, since its terms are sums of kernels, '
                "not tables. Use the default basis or AdditiveRegressor."
            )
        return Recipe(self._model.sums, bounds=self._model.bounds)

    def predict_terms(self, X: Any) -> Any:
        """Each term's part of the prediction: a column for each of `terms_`, labelled and lazy as X is.

        With `intercept_` they add up to the prediction, before any clipping.
        """
        model = self._model
        return self._apply(model.predict_terms, X, term_names(self._fitted.schema, model.terms), "term")
