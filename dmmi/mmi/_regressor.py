"""`MMIRegressor`, the default monotone model."""

from typing import Any

from dmmi._parameters import check_choice, check_flag, check_integer, check_positive
from dmmi.data import Accepts
from dmmi.data.table import HeldOut, Table
from dmmi.estimator import Regressor
from dmmi.exceptions import ConstraintWarning, ConvergenceWarning, LimitWarning, warn
from dmmi.mmi._smooth.directions import parse_directions, resolve_directions
from dmmi.mmi._smooth.model import SmoothModel
from dmmi.mmi._smooth.search import Settings, fit_smooth
from dmmi.mmi._smooth.tuning import TUNING
from dmmi.report import index_names

_NAMES_SHOWN = 10


class MMIRegressor(Regressor):
    """A smooth regression model that is monotone in each feature, for every input.

    The prediction is `link_(calibrated features @ coef_.T)`. Each feature passes through its own monotone
    map, one to three sparse nonnegative indices sum the results, and the link rises in every index.

    Parameters
    ----------
    n_indices : 1, 2, 3 or "auto"
        "auto" takes another index only where cross-validation clearly favours it.
    directions : "auto", "increasing", "decreasing", sequence or mapping
        For each feature, in order or by name or position: +1 if the prediction must never fall as it rises,
        −1 if it must never rise, "auto" for monotone with a learned sign, and 0 for no constraint.
        A feature that a mapping leaves out is "auto".
    max_features : int, optional
        The most features that the model may use. By default, 300.
    calibrate : bool or "auto"
        Whether to learn a piecewise-linear map of each feature. Without one, a feature enters in a straight
        line. "auto" decides by cross-validation, and always calibrates the features of direction 0.
    link : {"spline", "isotonic", "lipschitz"}
        A smooth function, or isotonic regression on the same indices, without or with a limit on its slope.
    lipschitz : float, optional
        For `link="lipschitz"`: the most that the prediction may change, in y's units, over a distance
        of 1 between indices.
    max_iter : int
        The most steps in any one descent. The model is monotone after every step.
    cv : int, scikit-learn splitter or list of splits
        Used while `n_indices` or `calibrate` is "auto". A count shuffles the rows.
    scheduler : {"auto", "threads", "distributed", "sync"}
        "auto" uses the active `distributed.Client` if there is one, and else threads.
    n_jobs : int or None
        How many threads; −1 is one a core.
    cache : path or fsspec URL, optional
        Where each fold's fits and the final model are kept, so that a repeated or killed fit resumes.
    verbose : bool or "auto"
        Whether to show progress bars. "auto" shows them for long fits in a terminal or notebook.
    random_state : int, RandomState or None
        Seeds the folds and the samples of large tables.

    Attributes
    ----------
    coef_ : array of shape (n_indices_, n_features_in_)
        Nonnegative rows of norm 1, the strongest index first; all zero if the model is a constant. They
        multiply calibrated features, which have mean 0 and standard deviation 1 over the training rows and
        already point in their direction.
    directions_ : array of shape (n_features_in_,)
        +1, −1, or 0 where unconstrained. An unused feature whose sign was to be learned has +1.
    n_indices_ : int
    n_iter_ : int
        The steps that led to the model, over all its descents.
    link_ : callable
        From an array of shape (rows, n_indices_) to predictions.
    selected_features_ : list
        The names, or positions, of the features in use.
    feature_importances_ : array of shape (n_features_in_,)
        How far the prediction moves when a feature is held at its average, as shares that add up to 1.
    cv_results_ : dict of arrays
        `n_indices`, `calibrated`, `mean_test_mse` and `std_test_mse` of each candidate that was tried.

    Examples
    --------
    >>> from dmmi.datasets import make_monotone
    >>> data = make_monotone("min", n_samples=1000)
    >>> model = MMIRegressor(directions="increasing").fit(data.X, data.y)
    >>> model.n_indices_, tuple(model.selected_features_) == data.features
    (2, True)
    """

    def __init__(
        self,
        n_indices: int | str = "auto",
        *,
        directions: Any = "auto",
        max_features: int | None = None,
        calibrate: bool | str = "auto",
        link: str = "spline",
        lipschitz: float | None = None,
        max_iter: int = 50,
        cv: Any = 5,
        scheduler: str = "auto",
        n_jobs: int | None = -1,
        cache: Any = None,
        verbose: bool | str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.n_indices = n_indices
        self.directions = directions
        self.max_features = max_features
        self.calibrate = calibrate
        self.link = link
        self.lipschitz = lipschitz
        self.max_iter = max_iter
        self.cv = cv
        self.scheduler = scheduler
        self.n_jobs = n_jobs
        self.cache = cache
        self.verbose = verbose
        self.random_state = random_state

    def predict_indices(self, X: Any) -> Any:
        """Each row's indices, one a column, labelled and lazy as X is. `link_` maps them to `predict(X)`."""
        return self._apply(self._model.indices, X, columns=index_names(self.n_indices_), dim="index")

    def _check_parameters(self) -> None:
        check_integer("n_indices", self.n_indices, high=3, also=["auto"])
        parse_directions(self.directions)
        check_integer("max_features", self.max_features, also=[None])
        check_integer("max_iter", self.max_iter)
        check_flag("calibrate", self.calibrate, also=["auto"])
        check_choice("link", self.link, ("spline", "isotonic", "lipschitz"))
        check_positive("lipschitz", self.lipschitz, also=[None])
        if self.link == "lipschitz" and self.lipschitz is None:
            raise ValueError('link="lipschitz" needs the limit on the slope: pass lipschitz=L.')
        if self.link != "lipschitz" and self.lipschitz is not None:
            raise ValueError(f'lipschitz={self.lipschitz} needs link="lipschitz"; got link={self.link!r}.')

    def _accepts(self) -> Accepts:
        return Accepts(missing=True, levels=False, ordered=True, who="MMIRegressor")

    def _uses_folds(self) -> bool:
        return "auto" in (self.n_indices, self.calibrate)

    def _fit_model(self, table: Table) -> tuple[SmoothModel, HeldOut | None]:
        settings = Settings(
            directions=resolve_directions(self.directions, table),
            n_indices=None if self.n_indices == "auto" else int(self.n_indices),
            calibrate=None if self.calibrate == "auto" else bool(self.calibrate),
            max_features=None if self.max_features is None else int(self.max_features),
            max_iter=int(self.max_iter),
            isotonic=self.link != "spline",
            lipschitz=None if self.lipschitz is None else float(self.lipschitz),
        )
        return fit_smooth(table, settings)

    def _expose(self, model: SmoothModel) -> None:
        self.coef_ = model.coef
        self.directions_ = model.directions.copy()
        self.n_indices_ = len(self.coef_)
        self.n_iter_ = model.n_iter
        self.link_ = model.link
        self.cv_results_ = {name: values.copy() for name, values in model.cv_results.items()}

    def _warn(self, model: SmoothModel) -> None:
        if len(model.contradicted):
            labels = self._labels
            names = [f"{labels[j]!r} ({model.directions[j]:+d})" for j in model.contradicted[:_NAMES_SHOWN]]
            if more := len(model.contradicted) - len(names):
                names.append(f"{more} more")
            warn(
                f"The data clearly contradict the direction given for {', '.join(names)}. The direction is "
                'kept. Check its sign, or give "auto" to learn the sign or 0 for no constraint.',
                ConstraintWarning,
            )
        if model.reached_feature_limit:
            message = (
                f"The model stopped at {TUNING.max_features} features. Raise max_features to let it use more."
            )
            warn(message, LimitWarning)
        if not model.converged:
            message = (
                "The fit was still improving when it stopped. It is monotone all the same. Raise max_iter."
            )
            warn(message, ConvergenceWarning)
