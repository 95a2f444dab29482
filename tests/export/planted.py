"""Estimators whose fit plants a random model, so that exports meet every kind of term and of column."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dmmi.data import Accepts
from dmmi.estimator import Classifier, LinkRegressor
from dmmi.estimator._fitted import Fitted
from dmmi.export import Recipe
from dmmi.losses import Loss
from dmmi.report._distributions import Distributions, Histograms
from dmmi.terms import Axis, Cycle, Term, TermSum

AWKWARD = ["O'Neil", 'a"; --', "<b>", "=1+1", "größe", "back\\slash", ":x", "%s", "?"]
ZONE = "Europe/Zurich"
DAY = 86400.0


def draw_rows(rng, n, wild=False):
    """Columns of every kind. Wild rows go past the edges, and have gaps and unseen levels everywhere."""
    reach = rng.choice([1, 1, 3], n) if wild else np.ones(n)

    def pick(known, unseen):
        return rng.choice(np.array([*known, *unseen] if wild else known, dtype=object), n)

    def moments():
        microseconds = (rng.uniform(-6e14, 6e14, n) * reach).astype(np.int64) + 9 * 10**14
        return pd.Series(microseconds.astype("datetime64[us]"))

    X = pd.DataFrame(
        {
            "O'Neil": rng.normal(size=n) * reach,
            'a"; --': rng.normal(size=n) * reach + 1e8,
            "größe": 1e-20 * rng.lognormal(size=n) ** reach,
            "select": rng.integers(-3, 9, n) * reach,
            "code": rng.integers(0, 4 + wild, n) / 10,
            "angle": rng.uniform(0, 0.7, n) + wild * 0.7 * rng.integers(-1000, 1000, n),
            "=1+1": pick(AWKWARD, ["o'neil", "new"]),
            "<b>": pd.Categorical(pick([2, 10, 0.1], [7])),
            "class": pd.Categorical(
                pick(["low", "mid", "high"], ["top"]), ["low", "mid", "high", "top"], True
            ),
            "intercept": pd.array(rng.random(n) < 0.5, dtype="boolean"),
            "t0": moments(),
            "zoned": moments().dt.tz_localize("UTC").dt.tz_convert(ZONE),
            "season": moments().dt.tz_localize("UTC").dt.tz_convert(ZONE),
            "weekday": moments(),
            "hour": moments().dt.tz_localize("UTC").dt.tz_convert(ZONE),
            "moon": moments(),
            "wait": pd.to_timedelta((rng.uniform(0, 1e11, n) * reach).astype(np.int64), unit="us"),
        }
    )
    with_gaps = X.columns if wild else rng.choice(X.columns, 8, replace=False)
    for name in with_gaps:
        X[name] = X[name].mask(rng.random(n) < 0.1)
    return X.assign(exposure=rng.normal(size=n))


def _clock():
    """Every change of the zone's clock over the years that rows reach, from pandas's own rules."""
    sundays = pd.date_range("1981-01-04 01:00", "2060", freq="7D", tz="UTC")
    wartime = pd.to_datetime(["1941-05-05", "1941-10-06", "1942-05-04", "1942-10-05"], utc=True)
    moments = wartime.append(sundays)
    offsets = (
        (moments.tz_convert(ZONE).tz_localize(None) - moments.tz_localize(None)).total_seconds().to_numpy()
    )
    is_change = np.diff(offsets, prepend=3600) != 0
    seconds = (moments - pd.Timestamp(0, tz="UTC")).total_seconds().to_numpy()
    return {"clock_changes": seconds[is_change], "clock_offsets": np.r_[3600, offsets[is_change]]}


CYCLES = {
    "angle": Cycle(-0.2, 0.7),
    "season": Cycle(0.0, 365 * DAY, gregorian_year=True, **_clock()),
    "moon": Cycle(1e9, 29.53 * DAY),
    "weekday": Cycle(4 * DAY, 7 * DAY),
    "hour": Cycle(0.0, DAY, **_clock()),
}


def _axis(rng, position, feature, values, most_knots):
    distinct = np.unique(values[~np.isnan(values)])
    if cycle := CYCLES.get(feature.label):
        shares = np.r_[0, np.sort(rng.random(rng.integers(1, most_knots))), 1]
        return Axis(position, cycle.start + cycle.period * shares, cycle=cycle)
    is_discrete = (
        feature.has_levels or feature.label == "code" or (feature.kind == "boolean" and rng.random() < 0.5)
    )
    if len(feature.levels) > 100:
        return Axis(position, distinct, discrete=True)
    knots = rng.choice(distinct, min(len(distinct), rng.integers(2 - is_discrete, most_knots)), replace=False)
    return Axis(position, np.sort(knots), bool(is_discrete))


def _term(rng, axes, extends):
    values = 0.3 * rng.normal(size=[axis.size for axis in axes])
    for side, axis in enumerate(axes):
        along = np.moveaxis(values, side, 0)
        along[axis.unseen] = 0.0
        if axis.cycle:
            along[axis.missing - 1] = along[0]
    return Term(axes, values, tuple(rng.normal(size=2) / np.ptp(axes[0].knots) / 100) if extends else None)


@dataclass(frozen=True)
class PlantedModel:
    loss: Loss
    sums: tuple[TermSum, ...]
    bounds: tuple[float, float] | None
    feature_importances: np.ndarray
    terms = extends = ()

    def predict_link(self, X):
        if len(self.sums) > 1:
            return np.column_stack([total.total(X) for total in self.sums])
        return self.sums[0].total(X).clip(*self.bounds or (-np.inf, np.inf))

    def predict(self, X):
        return self.loss.mean(self.predict_link(X))


class Planting:
    cv, scheduler, n_jobs, cache, verbose = 5, "auto", 1, None, False

    def __init__(self, random_state=0, loss=None, bounds=None, terms=None):
        self.random_state, self.loss, self.bounds, self.terms = random_state, loss, bounds, terms

    def _check_parameters(self):
        pass

    def _expose(self, model):
        pass

    def _accepts(self):
        return Accepts(missing=True, levels=True, ordered=True, who="a planted model")

    def _uses_folds(self):
        return False

    def _learn(self, table, schema):
        distributions = Distributions(Histograms.join({}, {}), Histograms.join({}, {}))
        return Fitted(schema, self._fit_model(table)[0], None, distributions, table.n_rows)

    def _parameters_to_save(self, seed):
        return {}

    def _recipe(self):
        return Recipe(self._model.sums, self._model.loss.link, self._model.bounds)

    def _fit_model(self, table):
        rng, X, width = np.random.default_rng(self.random_state), table.sample(1000).X, len(table.features)
        loss = self._loss_for(table)
        terms = self.terms
        if terms is None:
            terms = sorted(
                {tuple(sorted(rng.choice(width, k, replace=False).tolist())) for k in (1, 1, 1, 2, 2, 3)}
            )
        planted = [[] for _ in range(loss.n_outputs)]
        for term in terms:
            axes = tuple(_axis(rng, j, table.features[j], X[:, j], 20 // len(term)) for j in term)
            extends = len(term) == 1 and not (axes[0].discrete or axes[0].cycle) and rng.random() < 0.5
            for output_terms in planted:
                output_terms.append(_term(rng, axes, extends))
        sums = tuple(TermSum(rng.normal(), tuple(output_terms)) for output_terms in planted)
        return PlantedModel(loss, sums, self.bounds, np.ones(width)), None


class PlantedRegressor(Planting, LinkRegressor):
    pass


class PlantedClassifier(Planting, Classifier):
    pass


@dataclass(frozen=True)
class Case:
    model: Planting
    rows: pd.DataFrame
    """With the column "offset" where the model takes its offset as values."""

    @property
    def expected(self):
        """(rows,), or (rows, classes)."""
        offset = {"offset": self.rows["offset"]} if "offset" in self.rows else {}
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return getattr(self.model, "predict_proba", self.model.predict)(self.rows, **offset)

    def with_rows(self, rows):
        return replace(self, rows=rows)


KINDS = {
    "every column": {"loss": "squared_error", "terms": [(j,) for j in range(17)]},
    "clipped": {"loss": "squared_error", "bounds": (-1.0, 1.5)},
    "log, offset by name": {"loss": "poisson", "offset": "exposure"},
    "log, offset as values": {"loss": "poisson", "offset": "values"},
    "two classes": {"classes": [False, True], "offset": "exposure"},
    "three classes": {"classes": AWKWARD[:3]},
    "no terms": {"loss": "poisson", "terms": []},
    "classes and no terms": {"classes": [3, 1, 2], "terms": []},
}


def plant(kind, seed):
    rng, options = np.random.default_rng(seed), dict(KINDS[kind])
    classes, offset = options.pop("classes", None), options.pop("offset", None)
    X, rows = draw_rows(rng, 60), draw_rows(rng, 100, wild=True)
    rows = pd.concat(
        [rows, X[:30].astype({"<b>": rows["<b>"].dtype})], ignore_index=True
    )  # some are on knots
    if offset == "values":
        offset, rows = X.pop("exposure"), rows.rename(columns={"exposure": "offset"})
    model = (PlantedClassifier if classes else PlantedRegressor)(seed, **options)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return Case(model.fit(X, np.resize(classes or [1.0, 2.0, 4.0], len(X)), offset=offset), rows)
