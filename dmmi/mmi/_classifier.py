"""`MMIClassifier`, the monotone model for two classes."""

from typing import Any

from sklearn.utils import Tags

from dmmi.data import Schema
from dmmi.data.table import Table
from dmmi.estimator import Classifier
from dmmi.mmi._estimator import SmoothEstimator


class MMIClassifier(SmoothEstimator, Classifier):
    """A smooth model of two classes, whose probability is monotone in each feature, for every input.

    The log odds of `classes_[1]` are `link_(calibrated features @ coef_.T)`, plus any offset. A direction
    of +1 says that this class never becomes less likely as the feature rises.

    Parameters
    ----------
    n_indices, directions, default_direction, max_features, calibrate, link, lipschitz, extrapolate, max_iter
        As in `MMIRegressor`.
    class_weight : "balanced" or mapping, optional
        Multiplies the weights of each class's rows. The probabilities are then those of the weighted rows.
    cv, weight_type, coords, scheduler, n_jobs, cache, verbose, random_state
        As in `MMIRegressor`.

    Attributes
    ----------
    classes_ : array of shape (2,)
    link_ : callable
        From an array of shape (rows, n_indices_) to log odds.
    held_out_score_ : float or None
        The share of the log loss explained out of sample. None if no row was held out.
    cv_results_ : dict of arrays
        `n_indices`, `calibrated`, `n_folds`, `mean_test_deviance` and `std_test_deviance` of each candidate
        that was tried. The deviance is twice the log loss.
    coef_, directions_, n_indices_, n_iter_, selected_features_, feature_importances_
        As in `MMIRegressor`. Importances are measured in log odds.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 10))
    >>> y = np.where(2 * X[:, 0] - X[:, 3] + rng.logistic(size=500) > 0, "yes", "no")
    >>> model = MMIClassifier().fit(X, y)
    >>> model.directions_[[0, 3]].tolist()
    [1, -1]
    """

    def __init__(
        self,
        n_indices: int | str = "auto",
        *,
        directions: Any = "auto",
        default_direction: int | str = "auto",
        max_features: int | None = None,
        calibrate: bool | str = "auto",
        link: str = "spline",
        lipschitz: float | None = None,
        extrapolate: bool = False,
        max_iter: int = 50,
        cv: Any = 5,
        class_weight: Any = None,
        weight_type: str = "relative",
        coords: Any = None,
        scheduler: str = "auto",
        n_jobs: int | None = -1,
        cache: Any = None,
        verbose: bool | str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.n_indices = n_indices
        self.directions = directions
        self.default_direction = default_direction
        self.max_features = max_features
        self.calibrate = calibrate
        self.link = link
        self.lipschitz = lipschitz
        self.extrapolate = extrapolate
        self.max_iter = max_iter
        self.cv = cv
        self.class_weight = class_weight
        self.weight_type = weight_type
        self.coords = coords
        self.scheduler = scheduler
        self.n_jobs = n_jobs
        self.cache = cache
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _check_table(self, table: Table, schema: Schema) -> None:
        if (n_classes := len(table.target.levels)) > 2:
            raise ValueError(
                f"Only binary classification is supported. y has {n_classes} classes, and a direction says "
                "how the odds of one class against one other move. Merge classes, or use AdditiveClassifier."
            )
        super()._check_table(table, schema)
