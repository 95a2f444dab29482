"""Numbers that are codes, such as a subject's, against the same column as a categorical."""

import warnings

import numpy as np
import pandas as pd
import pytest

from dmmi import SSAMRegressor
from tests.ssam.traced import trace_of


def visits(subjects, each, seed=0):
    """Subjects with their own levels and slopes, and the noiseless response."""
    rng = np.random.default_rng(seed)
    subject = rng.permutation(np.repeat(np.arange(subjects), each))
    frame = pd.DataFrame({"subject": subject, "time": rng.normal(size=len(subject))})
    level, slope = rng.normal(size=(2, subjects))
    signal = 2 * level[subject] + (1 + 0.5 * slope[subject]) * frame.time.to_numpy()
    return frame, signal + 0.2 * rng.normal(size=len(subject)), signal


def codes(trace):
    """The features that each stage on all rows treats as codes."""
    return [fit.plan.codes for fit in trace.solved]


@pytest.mark.parametrize(("subjects", "order"), [(50, 2), (250, 1)])
def test_a_numbered_subject_is_fitted_about_as_well_as_a_categorical(subjects, order):
    frame, y, signal = visits(subjects, 12)
    as_number, as_level = (
        np.mean((SSAMRegressor(order=order).fit(X, y).predict(X) - signal) ** 2)
        for X in (frame, frame.astype({"subject": "category"}))
    )
    assert as_number < 1.3 * as_level


@pytest.mark.parametrize("seed", range(5))
def test_only_an_effect_that_jumps_makes_a_code(seed):
    frame, y, _ = visits(40, 15, seed)
    rng = np.random.default_rng(seed)
    frame["age"], frame["shop"], frame["year"] = rng.integers(0, 40, (3, len(y)))
    y += 3 * np.sin(frame.age / 5) + 3 * (frame.year > 20)
    assert codes(trace_of(frame, y, alpha=(0.01, 0.02, 0.01)))[1:] == [(0,), (0,)]


def test_a_fold_finds_codes_in_its_training_rows_alone():
    frame, y, _ = visits(40, 30)
    plain, coded = np.arange(400), np.arange(400, 1200)
    y[plain] = 3 * frame.time[plain] + np.random.default_rng(0).normal(size=400)
    for split, expected in [((plain, coded), ()), ((coded, plain), (0,))]:
        stages = trace_of(frame, y, order=1, cv=[split]).validated
        assert [stage.plans[0].codes for stage in stages] == [expected, expected]


@pytest.mark.parametrize("seed", range(3))
def test_a_code_is_found_among_uneven_groups_and_solved_without_a_warning(seed):
    rng = np.random.default_rng(seed)
    subject = np.repeat(np.arange(200), [40, 3] * 100)
    y = 2 * rng.normal(size=200)[subject] + 0.2 * rng.normal(size=len(subject))
    with warnings.catch_warnings(action="error"):
        trace = trace_of(subject[:, None], y, order=1, cv=2)
    assert {*codes(trace), *(plan.codes for stage in trace.validated for plan in stage.plans)} == {(0,)}


def test_two_wild_responses_make_no_code():
    rng = np.random.default_rng(0)
    x, y = np.r_[np.repeat(np.arange(0, 40, 2), 20), 11, 25], np.r_[rng.normal(size=400), 100, 80]
    assert codes(trace_of(x[:, None], y, alpha=(1, 1), order=1)) == [(), ()]


def test_weights_in_large_units_make_no_code():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 60, (600, 4))
    y = np.sin(X[:, 0] / 10) + rng.normal(size=600)
    assert codes(trace_of(X, y, np.full(600, 100), alpha=0.05)) == [(), ()]


@pytest.mark.parametrize(("subjects", "order"), [(50, 2), (250, 1)])
def test_reports_show_every_value_of_a_code(subjects, order):
    frame, y, _ = visits(subjects, 8)
    model = SSAMRegressor(order=order, alpha=0.01).fit(frame, y)
    expected = model.predict_terms(frame).iloc[:, model.terms_.index(("subject",))]
    effect = model.to_xarray()["effect(subject)"]
    np.testing.assert_allclose(effect.sel(subject=frame.subject.to_numpy()), expected, atol=1e-12)


def test_codes_do_not_depend_on_units_or_on_how_rows_are_counted():
    frame, y, _ = visits(40, 2)
    frame["time"] = frame.time.round()
    counts = np.arange(len(y)) % 2 + 2
    model = SSAMRegressor(alpha=(0.05, 0.03), tol=1e-10, weight_type="counts")
    expected = model.fit(frame.loc[frame.index.repeat(counts)], y.repeat(counts)).predict(frame)
    scaled = frame.assign(subject=frame.subject / 7 - 3)
    np.testing.assert_allclose(model.fit(scaled, y, counts).predict(scaled), expected, atol=1e-5)
