"""What `MMIRegressor` and `MMIClassifier` share: their parameters' checks, results, warnings and export."""

from dataclasses import replace
from typing import Any

from dmmi._parameters import check_choice, check_flag, check_integer, check_positive, is_integer
from dmmi._types import Ints
from dmmi.data import Accepts, listing
from dmmi.data.table import HeldOut, Table
from dmmi.estimator import Estimator
from dmmi.exceptions import ConvergenceWarning, LimitWarning, warn
from dmmi.export import Recipe, SplineLink
from dmmi.losses import Spline
from dmmi.mmi._smooth.describe import Settings
from dmmi.mmi._smooth.directions import parse_direction, parse_directions, resolve_directions
from dmmi.mmi._smooth.model import SmoothModel
from dmmi.mmi._smooth.search import fit_smooth
from dmmi.mmi._smooth.tuning import TUNING
from dmmi.report import IndexView, Validation, index_names
from dmmi.terms import Term, TermSum


class SmoothEstimator(Estimator):
    n_indices: int | str
    directions: Any
    default_direction: int | str
    max_features: int | None
    calibrate: bool | str
    link: str
    lipschitz: float | None
    extrapolate: bool
    max_iter: int

    _view_type = IndexView

    def predict_indices(self, X: Any) -> Any:
        """Each row's indices, one a column, labelled and lazy as X is. They are what `link_` takes."""
        return self._apply(self._model.indices, X, columns=index_names(self.n_indices_), dim="index")

    def _check_parameters(self) -> None:
        check_integer("n_indices", self.n_indices, high=len(TUNING.link_sizes), also=["auto"])
        parse_directions(self.directions)
        parse_direction("default_direction", self.default_direction)
        check_integer("max_features", self.max_features, also=[None])
        check_integer("max_iter", self.max_iter)
        check_flag("calibrate", self.calibrate, also=["auto"])
        check_flag("extrapolate", self.extrapolate)
        check_choice("link", self.link, ("spline", "isotonic", "lipschitz"))
        check_positive("lipschitz", self.lipschitz, also=[None])
        if self.link == "lipschitz" and self.lipschitz is None:
            raise ValueError('link="lipschitz" needs the limit on the slope: pass lipschitz=L.')
        if self.link != "lipschitz" and self.lipschitz is not None:
            raise ValueError(f'lipschitz={self.lipschitz} needs link="lipschitz"; got link={self.link!r}.')
        if self.extrapolate and self.link != "spline":
            raise ValueError(f'extrapolate=True needs the slopes of link="spline"; got link={self.link!r}.')

    def _accepts(self) -> Accepts:
        return Accepts(missing=True, levels=True, ordered=True, who=self._own_class().__name__)

    def _uses_folds(self) -> bool:
        return "auto" in (self.n_indices, self.calibrate)

    def _fit_model(self, table: Table) -> tuple[SmoothModel, HeldOut | None]:
        settings = Settings(
            loss=self._loss_for(table),
            directions=resolve_directions(self.directions, self.default_direction, table),
            n_indices=None if self.n_indices == "auto" else int(self.n_indices),
            calibrate=None if self.calibrate == "auto" else bool(self.calibrate),
            max_features=None if self.max_features is None else int(self.max_features),
            max_iter=int(self.max_iter),
            isotonic=self.link != "spline",
            lipschitz=None if self.lipschitz is None else float(self.lipschitz),
            extrapolate=bool(self.extrapolate),
            uses_every_fold=not is_integer(self.cv),
        )
        return fit_smooth(table, settings)

    def _expose(self, model: SmoothModel) -> None:
        self.coef_ = model.coef
        self.directions_ = model.directions.copy()
        self.n_indices_ = len(self.coef_)
        self.n_iter_ = model.n_iter
        self.held_out_score_ = model.score and model.score.share_explained
        self.link_ = model.link
        self.cv_results_ = {name: values.copy() for name, values in model.cv_results.items()}

    def _validation(self) -> Validation:
        results = self.cv_results_
        name = "mse" if self._model.loss.is_quadratic else "deviance"
        kinds = ["calibrated" if flag else "not calibrated" for flag in results["calibrated"]]
        errors = results[f"mean_test_{name}"], results[f"std_test_{name}"]
        validation = Validation("number of indices", results["n_indices"], *errors, kinds, [self.n_indices_])
        return validation if name == "mse" else replace(validation, error_name=name)

    def _recipe(self) -> Recipe:
        formula = self._model.formula
        spline = self._model.formula.link
        if not isinstance(spline, Spline):
            raise ValueError('Only link="spline" can be exported: the other links search stored points.')
        indices = tuple(
            TermSum(0.0, tuple(map(_scaled, formula.calibrations, loadings))) for loadings in formula.loadings
        )
        link = SplineLink(
            spline.knots, spline.centre + spline.scale * spline.coefficients, spline.edge_slopes
        )
        return Recipe(indices, self._model.loss.link, spline.bounds, link)

    def _empty_advice(self) -> str:
        return "A feature whose effect is not monotone needs the direction 0."

    def _given_directions(self, table: Table) -> Ints:
        return resolve_directions(self.directions, self.default_direction, table).signs

    def _warn(self, model: SmoothModel) -> None:
        features = self._fitted.schema.features
        if model.reached_feature_limit:
            count = len(model.formula.features)
            warn(
                f"The model stopped at {count} features. Raise max_features to let it use more.", LimitWarning
            )
        axes = [term.axes[0] for term in model.formula.calibrations]
        if cut := [a.feature for a in axes if a.discrete and len(a.knots) < len(features[a.feature].levels)]:
            warn(
                f"Only the {TUNING.max_levels} commonest levels of "
                f"{listing([features[j].label for j in cut])} have an effect, and the others count as "
                "average. Merge the rare levels, or use an additive estimator.",
                LimitWarning,
            )
        if not model.converged:
            warn(
                "The fit was still improving when it stopped. It is monotone all the same. Raise max_iter.",
                ConvergenceWarning,
            )


def _scaled(term: Term, factor: float) -> Term:
    slopes = term.edge_slopes and (factor * term.edge_slopes[0], factor * term.edge_slopes[1])
    return Term(term.axes, factor * term.values, slopes)
