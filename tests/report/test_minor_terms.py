"""Minor terms are shown apart, even one that is larger than another term."""

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex

from dmmi.additive.model.fitted import TermNotes
from dmmi.report._drawing.style import INK, MINOR
from dmmi.terms import Axis
from tests.report.pictures import Page, assert_readable, bars, texts
from tests.report.planted import tabulated, uniform_table, with_bands

NAMES = ["a", "<b>", *"cdefghi"]
MINOR_NAMES = ["<b>", *"defghi"]


def model_with(minor_names):
    terms = [tabulated([Axis(feature, np.array([0.0, 0.5, 1.0]))], np.sin) for feature in range(len(NAMES))]
    notes = tuple(TermNotes("smooth", 1.0, 0.5, name in minor_names) for name in NAMES)
    return with_bands(uniform_table(NAMES), None, terms, notes=notes)


@pytest.fixture(scope="module")
def model():
    return model_with(MINOR_NAMES)


def test_the_summary_marks_them_and_keeps_its_order(model):
    assert model.summary().index.tolist() == NAMES
    assert model.summary().query("minor").index.tolist() == MINOR_NAMES


def test_print_gives_them_one_line(model):
    lines = repr(model).splitlines()
    assert lines[1] == "  y ~ 0 + 2 terms + 7 minor terms on 9 of 9 features"
    assert [line.split()[0] for line in lines[-4:]] == ["term", "a", "c", "Minor"]
    assert lines[-1].endswith(": <b>, d, e, f, g and 2 more")
    assert Page(model._repr_html_()).texts["p"][-1] == lines[-1].strip()
    assert "minor" not in repr(model_with([])).lower()


def test_their_bars_are_grey_and_come_last(model):
    ax = model.plot("importances")
    assert list(bars(ax)) == ["a", "c", *MINOR_NAMES]
    assert bars(ax) == model.summary()["importance"].to_dict()
    assert [to_hex(bar.get_facecolor()) for bar in ax.patches] == [INK] * 2 + [MINOR] * 7
    assert texts(ax.get_legend().get_texts()) == ["7 minor terms"]


def test_panels_go_to_the_other_terms_first(model):
    axes = model.plot(ax=pyplot.subplots(2, 2, figsize=(9, 7), layout="constrained")[1])
    assert [ax.get_xlabel() for ax in axes[1:]] == ["a", "c", "<b>"]
    assert [ax.get_ylabel().startswith("minor: ") for ax in axes[1:]] == [False, False, True]
    assert [to_hex(ax.lines[0].get_color()) for ax in axes[1:]] == [INK, INK, MINOR]
    assert_readable(axes)


def test_the_page_has_a_section_for_them(model, tmp_path):
    model.to_html(tmp_path / "page.html")
    above, below = map(Page, (tmp_path / "page.html").read_text("utf-8").split("<h2>Minor terms</h2>"))
    assert above.texts["h3"] == above.texts["td"][::6] == ["a", "c"]
    assert below.texts["h3"] == below.texts["td"][::6] == MINOR_NAMES


def test_a_model_of_minor_terms_alone(tmp_path):
    model = model_with(NAMES)
    assert "y ~ 0 + 9 minor terms on" in repr(model)
    assert "importance" not in repr(model)
    assert len(model.plot("importances").patches) == 9
    model.to_html(tmp_path / "page.html")
    assert Page((tmp_path / "page.html").read_text("utf-8")).texts["h2"] == [
        "Summary",
        "Minor terms",
        "Settings",
    ]
