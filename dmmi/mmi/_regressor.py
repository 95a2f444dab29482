"""`MMIRegressor`, the default monotone model."""

from typing import Any, ClassVar

from dmmi.estimator import LinkRegressor
from dmmi.losses import Loss
from dmmi.mmi._estimator import SmoothEstimator
from dmmi.mmi._smooth.model import SmoothModel


class MMIRegressor(SmoothEstimator, LinkRegressor):
    """A smooth regression model that is monotone in each feature, for every input.

    The prediction is `link_(calibrated features @ coef_.T)`, or under a loss for counts or costs its
    exponential. Each feature passes through its own monotone map, one to three sparse nonnegative indices
    sum the results, and the link rises in every index. Unordered features have an effect for each level.

    Parameters
    ----------
    n_indices : 1, 2, 3 or "auto"
        "auto" takes another index only where cross-validation clearly favours it.
    loss : {"squared_error", "huber", "quantile", "poisson", "negative_binomial", "gamma", "tweedie"}
        The last four model the log of the mean. Huber's threshold and the negative binomial's shape are
        estimated.
    quantile : float
        For `loss="quantile"`: between 0 and 1.
    power : float
        For `loss="tweedie"`: between 1 and 2.
    directions : "auto", "increasing", "decreasing", sequence or mapping
        For each feature, in order or by name or position: +1 if the prediction must never fall as it rises,
        −1 if it must never rise, "auto" for monotone with a learned sign, and 0 for no constraint.
        "increasing" and "decreasing" apply to every feature that has an order.
    default_direction : "auto", +1, −1 or 0
        For the features that `directions` does not name. With 0, only the named ones are constrained.
    max_features : int, optional
        The most features that the model may use. By default, 300.
    calibrate : bool or "auto"
        Whether to learn a piecewise-linear map of each feature. Without one, a feature enters in a straight
        line. "auto" decides by cross-validation, and always calibrates the features of direction 0.
    link : {"spline", "isotonic", "lipschitz"}
        A smooth function, or isotonic regression on the same indices, without or with a limit on its slope.
    lipschitz : float, optional
        For `link="lipschitz"`: the most that `link_` may change over a distance of 1 between indices.
    extrapolate : bool
        Whether the calibrations and the link go on straight past the training range. Otherwise they hold
        their edge values. The model is monotone either way.
    max_iter : int
        The most steps in any one descent. The model is monotone after every step.
    cv : int, scikit-learn splitter or list of splits
        Used while `n_indices` or `calibrate` is "auto". A count shuffles the rows, and only as many of its
        folds are fitted as the choice needs.
    weight_type : {"relative", "counts"}
        Relative weights add no evidence, and their unit changes nothing. A count is a number of equal rows.
    coords : list of str, optional
        For xarray input, the coordinates to use as features, such as "lat" or "time.dayofyear".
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
        From an array of shape (rows, n_indices_) to the link's scale, without any offset.
    selected_features_ : list
        The names, or positions, of the features in use.
    feature_importances_ : array of shape (n_features_in_,)
        How far the prediction moves when a feature is held at its average, as shares that add up to 1.
    held_out_score_ : float or None
        The share of the loss explained out of sample: R² under squared error. None if no row was held out.
    cv_results_ : dict of arrays
        `n_indices`, `calibrated`, `n_folds`, `mean_test_mse` and `std_test_mse` of each candidate that was
        tried. Under other losses the last two end in "deviance".

    Examples
    --------
    >>> from dmmi.datasets import make_monotone
    >>> data = make_monotone("min", n_samples=1000)
    >>> model = MMIRegressor(directions="increasing").fit(data.X, data.y)
    >>> model.n_indices_, tuple(model.selected_features_) == data.features
    (2, True)
    """

    _added_parameters: ClassVar[dict[str, Any]] = LinkRegressor._added_parameters | {
        "loss": "squared_error",
        "quantile": 0.5,
        "power": 1.5,
        "default_direction": "auto",
        "extrapolate": False,
    }

    def __init__(
        self,
        n_indices: int | str = "auto",
        *,
        loss: str = "squared_error",
        quantile: float = 0.5,
        power: float = 1.5,
        directions: Any = "auto",
        default_direction: int | str = "auto",
        max_features: int | None = None,
        calibrate: bool | str = "auto",
        link: str = "spline",
        lipschitz: float | None = None,
        extrapolate: bool = False,
        max_iter: int = 50,
        cv: Any = 5,
        weight_type: str = "relative",
        coords: Any = None,
        scheduler: str = "auto",
        n_jobs: int | None = -1,
        cache: Any = None,
        verbose: bool | str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.n_indices = n_indices
        self.loss = loss
        self.quantile = quantile
        self.power = power
        self.directions = directions
        self.default_direction = default_direction
        self.max_features = max_features
        self.calibrate = calibrate
        self.link = link
        self.lipschitz = lipschitz
        self.extrapolate = extrapolate
        self.max_iter = max_iter
        self.cv = cv
        self.weight_type = weight_type
        self.coords = coords
        self.scheduler = scheduler
        self.n_jobs = n_jobs
        self.cache = cache
        self.verbose = verbose
        self.random_state = random_state

    def _interval_loss(self, model: SmoothModel) -> Loss | None:
        return None if model.loss.is_quadratic else model.loss
