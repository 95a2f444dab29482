"""Whole fits with `cache=`."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pytest
import xarray as xr
from sklearn.base import clone, is_classifier

import dmmi
from tests.cluster import fits
from tests.ecosystem.kinds import KINDS, every_kind, make, numeric_table, results, table_for

pytestmark = pytest.mark.filterwarnings("error:The cache at")

X, y = numeric_table()


def entries(place):
    """Each entry's identity as a file, which changes if it is written again."""
    return {path.name: path.stat().st_ino for path in Path(place.root).rglob("*.zip")}


def forbid_fitting(monkeypatch, estimator):
    monkeypatch.setattr(type(estimator), "_fit_model", lambda *_: pytest.fail("The fit ran again."))


@every_kind
def test_a_repeated_fit_comes_from_the_cache_and_is_identical(kind, place, monkeypatch):
    rows, target = table_for(kind)
    expected = results(make(kind).fit(rows, target), rows)
    model = make(kind, cache=place.url).fit(rows, target)
    np.testing.assert_equal(results(model, rows), expected)
    forbid_fitting(monkeypatch, model)
    again = make(kind, cache=place.url, n_jobs=1, verbose=False).fit(
        dd.from_pandas(rows, npartitions=3), target
    )
    np.testing.assert_equal(results(again, rows), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("anova", [{"order": 1}, {"bandwidth": 2.0}, {"alpha": 0.1}, {"terms": [("a:b",)]}, {"clip": True}]),
        ("shrunk", [{"kernel": "linear"}, {"fit_intercept": False}, {"bandwidth": 0.5}, {"order": 1}]),
        (
            "mmi",
            [{"max_features": 1}, {"directions": {"m/s": -1}}, {"link": "isotonic"}, {"calibrate": True}],
        ),
        ("near-net", [{"sparsity": 1}, {"n_indices": 1}, {"variant": "paper"}, {"lipschitz": 0.5}]),
    ],
)
@pytest.mark.filterwarnings("ignore:This fit held out no rows", "ignore:The data clearly oppose")
def test_other_parameters_or_data_never_meet_an_old_entry(kind, changes, disk):
    rows, target = X[:60], y[:60]
    make(kind, cache=disk.url).fit(rows, target)
    for change, scale in [*((change, 1) for change in changes), ({"random_state": 1}, 1), ({}, 2)]:
        cached, plain = (make(kind, cache=c, **change).fit(rows, scale * target) for c in (disk.url, None))
        np.testing.assert_equal(results(cached, X), results(plain, X), err_msg=str(change))


@pytest.mark.parametrize(
    ("estimator", "changes"),
    [
        (dmmi.AdditiveClassifier(), [{"class_weight": {True: 3}}, {"exclude": ["a:b"]}, {"max_terms": 1}]),
        (dmmi.AdditiveRegressor(), [{"loss": "poisson"}, {"monotone": {"m/s": -1}}]),
        (dmmi.MMIClassifier(cv=2, n_indices=1), [{"class_weight": {True: 3}}]),
    ],
    ids=["additive classes", "additive", "monotone classes"],
)
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::dmmi.exceptions.ConstraintWarning")
def test_another_loss_or_class_weight_never_meets_an_old_entry(estimator, changes, disk):
    def outputs(**change):
        model = (
            clone(estimator)
            .set_params(**change)
            .fit(X, y > y.median() if is_classifier(estimator) else y.abs())
        )
        return getattr(model, "predict_proba", model.predict)(X)

    first = outputs(cache=disk.url)
    for change in changes:
        expected = outputs(**change)
        assert not np.array_equal(expected, first)
        np.testing.assert_array_equal(outputs(cache=disk.url, **change), expected, err_msg=str(change))


def test_a_changed_parameter_is_fitted_afresh(disk):
    models = [make("anova", alpha=0.01, terms=[(name,)], cache=disk.url).fit(X, y) for name in ("m/s", "a:b")]
    assert [model.selected_features_ for model in models] == [["m/s"], ["a:b"]]


def test_a_store_rewritten_in_place_is_fitted_afresh(disk, tmp_path):
    def fit_from_store(target):
        table = X.set_axis(list("abc"), axis=1).assign(y=target).to_xarray()
        table.to_zarr(tmp_path / "data", mode="w", consolidated=False)
        stored = xr.open_zarr(tmp_path / "data", consolidated=False)[["a", "b", "y"]]
        return make("mmi", cache=disk.url).fit(stored, "y").directions_

    assert (fit_from_store(y)[0], fit_from_store(-y)[0]) == (1, -1)


def test_damaged_entries_are_recomputed_with_one_warning(place):
    expected = results(make("near-net", cache=place.url).fit(X, y), X)
    for name, data in place.files().items():
        place.write(name, data[:-100])
    with pytest.warns(UserWarning, match="damaged") as caught:
        repaired = make("near-net", cache=place.url).fit(X, y)
    assert len(caught) == 1
    np.testing.assert_equal(results(repaired, X), expected)
    np.testing.assert_equal(results(make("near-net", cache=place.url).fit(X, y), X), expected)


@pytest.mark.parametrize("where", ["under a file", "no bucket"])
def test_an_unwritable_cache_loses_no_fit(where, tmp_path, request):
    (tmp_path / "file").write_text("mine")
    if where == "no bucket":
        request.getfixturevalue("s3")
    cache = tmp_path / "file" / "cache" if where == "under a file" else "s3://no-bucket/cache"
    with pytest.warns(UserWarning, match="cannot be written") as caught:
        model = make("anova", cache=cache).fit(X, y)
    assert len(caught) == 1
    np.testing.assert_array_equal(model.predict(X), make("anova").fit(X, y).predict(X))


def test_an_unknown_protocol_is_refused_before_the_data_is_read():
    with pytest.raises(ValueError, match="nosuch"):
        make("anova", cache="nosuch://cache").fit(None, None)


def test_fits_share_a_cache_at_the_same_time(place):
    targets = [y, y, -y]
    with ThreadPoolExecutor(3) as pool:
        models = list(pool.map(lambda target: make("shrunk", cache=place.url).fit(X, target), targets))
    for model, target in zip(models, targets, strict=True):
        np.testing.assert_array_equal(model.predict(X), make("shrunk").fit(X, target).predict(X))


@pytest.mark.slow
def test_a_cluster_fit_fills_the_cache_from_the_client(client, disk, monkeypatch):
    model = make("anova", cache=disk.url, scheduler="distributed").fit(X, y)
    forbid_fitting(monkeypatch, model)
    local = make("anova", cache=disk.url, scheduler="sync").fit(X, y)
    np.testing.assert_array_equal(local.predict(X), model.predict(X))


def test_two_callable_kernels_are_not_confused(disk):
    for width in (1.0, 0.1):

        def kernel(U, V, width=width):
            return np.exp(-((U[:, None] - V[None]) ** 2).sum(axis=2) / width)

        with pytest.warns(UserWarning, match="function cannot be stored"):
            cached = make("shrunk", kernel=kernel, cache=disk.url).fit(X[:30], y[:30])
        plain = make("shrunk", kernel=kernel).fit(X[:30], y[:30])
        np.testing.assert_array_equal(cached.predict(X), plain.predict(X))


def test_a_larger_net_reuses_the_candidates_of_a_smaller_one(disk, tmp_path):
    make("near-net", net_size=4, cache=disk.url).fit(X, y)
    small = entries(disk)
    larger = make("near-net", net_size=6, cache=disk.url).fit(X, y)
    alone = make("near-net", net_size=6, cache=tmp_path / "alone").fit(X, y)
    assert small.items() <= entries(disk).items()
    shared = small.keys() & {path.name for path in (tmp_path / "alone").rglob("*.zip")}
    assert len(shared) == len(small) - 1 > 2  # all but the final fit
    np.testing.assert_equal(results(larger, X), results(alone, X))


KILLED_FIT = """
import os, signal
from tests.ecosystem.kinds import make, numeric_table
replace, written = os.replace, []

def die_at_the_second_entry(draft, path):
    if str(path).endswith(".zarr.zip"):
        written.append(path)
        if len(written) == 2:
            os.kill(os.getpid(), signal.SIGKILL)
    replace(draft, path)

os.replace = die_at_the_second_entry
"""


def run_killed(code):
    killed = subprocess.run([sys.executable, "-c", KILLED_FIT + code], cwd=Path(__file__).parents[2])
    assert killed.returncode == -signal.SIGKILL


@pytest.mark.parametrize(
    "kind", [kind if kind == "near-net" else pytest.param(kind, marks=pytest.mark.slow) for kind in KINDS]
)
def test_a_killed_fit_resumes_to_the_same_model(kind, disk):
    run_killed(f"make({kind!r}, cache={disk.url!r}, scheduler='sync').fit(*numeric_table())")
    kept = entries(disk)
    assert len(kept) == 1
    resumed = make(kind, cache=disk.url).fit(X, y)
    assert kept.items() < entries(disk).items()
    np.testing.assert_equal(results(resumed, X), results(make(kind).fit(X, y), X))
    dmmi.clear_cache(disk.url)
    assert disk.files() == {}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["additive", "tall", "tall-counts", "tall-classes"])
def test_a_killed_additive_fit_resumes_on_a_cluster(kind, disk, client):
    run_killed(f"from tests.cluster import fits; fits.fit_lazily({kind!r}, cache={disk.url!r})")
    kept = entries(disk)
    assert len(kept) == 1
    fits.assert_same_model(fits.fit_lazily(kind, cache=disk.url), kind)
    assert kept.items() < entries(disk).items()
    assert sum(name.startswith("additive-terms") for name in entries(disk)) == 1


@every_kind
def test_a_fit_whose_final_entry_is_gone_is_rebuilt_from_its_parts(kind, disk):
    expected = results(make(kind, cache=disk.url).fit(X, y), X)
    names = disk.files().keys()
    (final,) = (name for name in names if name.startswith("dmmi-entries/fit-"))
    disk.remove(final)
    np.testing.assert_equal(results(make(kind, cache=disk.url).fit(X, y), X), expected)
    assert disk.files().keys() == names
