import io
from contextlib import redirect_stdout
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from tests.report.planted import Planted, additive, monotone, uniform_table

AWKWARD = ["<b>x</b>", "$cost$", "_x", "m/s", "a & b"]


def test_summary_lists_terms_strongest_first():
    summary = additive(uniform_table(["a", "b"]), {(1,): np.sin, (0, 1): np.multiply}).summary()
    assert summary.index.tolist() == ["b", "a × b"]
    assert summary["features"].tolist() == [("b",), ("a", "b")]
    assert summary["importance"].tolist() == [1, 0.9]


def test_unnamed_features_are_positions():
    summary = additive(uniform_table(["a", "b"]).to_numpy(), {(0, 1): np.multiply}).summary()
    assert summary["features"].to_dict() == {"x0 × x1": (0, 1)}


def test_terms_have_distinct_names():
    model = additive(uniform_table(["a", "b", "a × b"]), {(2,): np.sin, (0, 1): np.multiply})
    assert model.summary().index.is_unique


def test_summary_lists_loadings_of_the_features_in_use():
    coef = [[0.5, 0, 2, 0], [0.25, 0, 0, 1]]
    summary = monotone(uniform_table(list("abcd")), coef, [1, 1, -1, 0], lambda z: z.sum(axis=1)).summary()
    assert summary.to_dict("split") == {
        "index": ["c", "d", "a"],
        "columns": ["direction", "importance", "index_0", "index_1"],
        "data": [["decreasing", 2, 2, 0], ["free", 1, 0, 1], ["increasing", 0.75, 0.5, 0.25]],
    }


def test_editing_the_summary_leaves_the_model_alone():
    model = additive(uniform_table(["a"]), {(0,): np.sin})
    summary = model.summary()
    summary.loc["a", "importance"] = 5
    assert model.summary().loc["a", "importance"] == 1


def test_repr_reads_as_a_table():
    table = uniform_table(["a", "b", "c"])
    model = additive(table, {(1,): np.sin, (0, 1): np.multiply}, pd.Series(np.arange(600.0), name="price"))
    assert repr(model).splitlines() == [
        "Planted()",
        "  price ~ 10 + 2 terms on 2 of 3 features",
        "  term   importance",
        "  b               1",
        "  a × b         0.9",
    ]


def test_long_models_are_cut_short(mixed):
    assert repr(mixed).endswith("and 5 more: see summary()")


def test_a_model_without_terms_says_so():
    table = uniform_table(["a"])
    for model in additive(table, {}), monotone(table, [[0]], [1], lambda z: z[:, 0] + 10):
        assert model.summary().empty
        assert "y ~ 10, a constant" in repr(model)
        assert "y ≈ 10, a constant" in model._repr_html_()


def test_names_stay_text_in_html():
    y = pd.Series(np.arange(600.0), name="<i>y</i>")
    model = additive(uniform_table(AWKWARD), {(j,): np.sin for j in range(5)}, y).set_params(note="<script>")
    page = ElementTree.fromstring(model._repr_mimebundle_()["text/html"])
    assert [row[0].text for row in page.iter("tr")] == ["term", *AWKWARD]
    assert {element.tag for element in page.iter()} == {"div", "code", "p", "table", "tr", "th", "td"}
    assert "mathjax_ignore" in page.get("class")


def test_text_display_is_respected(mixed):
    with sklearn.config_context(display="text"):
        assert mixed._repr_mimebundle_() == {"text/plain": repr(mixed)}


def test_a_pipeline_shows_only_the_parameters(mixed):
    assert repr(make_pipeline(mixed)) == "Pipeline(steps=[('planted', Planted())])"


def test_an_unfitted_estimator_looks_like_any_other():
    assert repr(Planted(note=1)) == "Planted(note=1)"
    assert "sk-" in Planted()._repr_html_()
    for method in Planted().summary, Planted().plot, Planted().to_xarray:
        with pytest.raises(NotFittedError):
            method()


@pytest.mark.parametrize(
    ("encoding", "pair"), [("utf-8", "größe × Δt"), ("cp1252", r"größe × \u0394t"), ("ascii", r"e x \u0394t")]
)
def test_a_model_prints_in_any_encoding(encoding, pair):
    model = additive(uniform_table(["größe", "Δt", "long" * 20]), {(2,): np.sin, (0, 1): np.multiply})
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding)) as stream:
        print(model, [model], make_pipeline(model), sep="\n")
    stream.seek(0)
    table = stream.read().splitlines()[2:5]
    assert pair in table[-1]
    assert len(set(map(len, table))) == 1


def test_a_model_with_western_names_can_be_written_to_a_windows_text_file():
    model = additive(uniform_table(["größe", "b"]), {(0, 1): np.multiply})
    assert "größe × b".encode("cp1252") in str(model).encode("cp1252")
