"""Bad input and requests that cannot finish get an error that names the cause, before any solving."""

import numpy as np
import pandas as pd
import pytest

from dmmi import SSAMRegressor, shrunk_design
from tests.ssam.oracle import problem

X, y = problem()
FRAME = pd.DataFrame(X, columns=["age", "dose", "mass", "height"])


@pytest.fixture
def no_solving(monkeypatch):
    monkeypatch.setattr("dmmi.ssam._lasso.problem.Problem.__init__", lambda *_: pytest.fail("solving began"))


@pytest.mark.usefixtures("no_solving")
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("basis", {"basis": "spline"}),
        *[("alpha", {"alpha": bad}) for bad in (0, -1, np.nan, np.inf, "auto", None, True, [], [1, 1, 1, 1])],
        ("alpha", {"alpha": [0.1, [0.2]]}),
        ("alpha", {"basis": "shrunk", "alpha": (0.1, 0.1)}),
        ("alpha", {"order": 1, "alpha": (0.1, 0.1, 0.1)}),
        *[("order", {"order": bad}) for bad in (0, 3, 1.5, "2")],
        ("order", {"basis": "shrunk", "order": 5}),
        ("kernel", {"kernel": "laplacian"}),
        ("kernel", {"basis": "shrunk", "kernel": "cubic"}),
        *[("bandwidth", {"bandwidth": bad}) for bad in (0, np.nan, 1e-300, 1e300)],
        ("solver", {"solver": "lars"}),
        ("tol", {"tol": -1}),
        ("max_iter", {"max_iter": 0}),
        ("fit_intercept", {"fit_intercept": "yes"}),
        ("clip", {"clip": (0, 1)}),
        ("cv", {"cv": 1}),
        *[
            ("terms", {"terms": bad})
            for bad in ("age", [], [()], [("age", "age")], [(0, 1, 2)], [(4,)], [(-1,)])
        ],
        *[("terms", {"terms": bad}) for bad in (np.array(1), [np.array(1)], [((0, [1]),)])],
        ("weight", {"terms": [("age", "weight")]}),
    ],
)
def test_a_bad_parameter_is_named(name, parameters):
    with pytest.raises(ValueError, match=name):
        SSAMRegressor(**parameters).fit(FRAME, y)


def test_a_datasets_terms_must_be_named():
    dataset = FRAME.assign(y=y).to_xarray()
    with pytest.raises(ValueError, match=r"terms.*by name"):
        SSAMRegressor(terms=[(0,)]).fit(dataset, "y")
    assert SSAMRegressor(terms=["mass"], alpha=0.01).fit(dataset, "y").terms_ == [("mass",)]


@pytest.mark.usefixtures("no_solving")
@pytest.mark.parametrize("bad", [np.nan, np.inf, "text"])
def test_the_papers_model_names_a_column_that_it_cannot_take(bad):
    frame = FRAME.assign(dose=[*FRAME.dose[:-1], bad])
    with pytest.raises(ValueError, match="dose"):
        SSAMRegressor(basis="shrunk").fit(frame, y)
    with pytest.raises(ValueError, match="dose"):
        shrunk_design(frame)


@pytest.mark.usefixtures("no_solving")
@pytest.mark.parametrize("basis", ["anova", "shrunk"])
@pytest.mark.parametrize("weight", [-np.ones(40), np.zeros(40), np.ones(39), np.r_[np.nan, np.ones(39)]])
def test_bad_weights_and_lengths(basis, weight):
    with pytest.raises(ValueError, match="weight"):
        SSAMRegressor(basis).fit(X, y, weight)
    with pytest.raises(ValueError, match=r"40.*39|39.*40"):
        SSAMRegressor(basis).fit(X, y[:-1])


@pytest.mark.usefixtures("no_solving")
@pytest.mark.parametrize(
    ("shape", "parameters", "message"),
    [
        ((20, 100), {"order": 5}, r"75,287,520 blocks.*Lower order"),
        ((200_000, 10), {"kernel": "laplacian", "alpha": 0.1}, r"9,000,000 columns.*hours.*kernel"),
        ((20_000, 30), {"order": 5, "alpha": 0.1}, r"hours.*Lower order"),
        ((20_000, 1000), {"kernel": "linear", "solver": "apg", "alpha": 0.1}, r"GB.*working-set"),
    ],
)
def test_a_request_too_large_is_refused_with_its_size(shape, parameters, message):
    data = np.random.default_rng(0).random(shape)
    with pytest.raises(ValueError, match=message):
        SSAMRegressor(basis="shrunk", n_jobs=1, **parameters).fit(data, data[:, 0])


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda U, V: U[:, 0], "shape"),
        (lambda U, V: np.full((len(U), len(V)), np.nan), "NaN"),
        (lambda U, V: 1e200 * U @ V.T, "beyond"),
    ],
)
def test_a_kernel_that_returns_nonsense_is_named(kernel, message):
    with pytest.raises(ValueError, match=f"kernel.*{message}"):
        SSAMRegressor(basis="shrunk", kernel=kernel).fit(X, y)
