import os
import re
import shutil
import subprocess

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from dmmi.additive.model.fitted import Edit
from dmmi.losses import Logistic
from tests.report.pictures import Page
from tests.report.planted import AGE, CITY, additive, monotone, patients, tabulated, uniform_table, with_bands

NAMES = ["O'Neil", 'a"; --', "<b>"]
LEVELS = ["=1+1", "größe", "</svg><script>alert(1)</script>"]


def page_of(model, path, **options):
    model.to_html(path, **options)
    return Page(path.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    X = patients().replace(dict(zip(["Basel", "Bern", "Zug"], LEVELS, strict=True))).set_axis(NAMES, axis=1)
    y = pd.Series(np.where(np.arange(600) % 2, "<i>", "&amp;"), name="</title>")
    terms = [tabulated([AGE], np.log), tabulated([CITY], lambda city: city - 1.0)]
    model = with_bands(X, y, terms, Logistic(), edits=(Edit("removed", (1,)),))
    model._fit_parameters = {"keep": ["<b>"]}
    path = tmp_path_factory.mktemp("page") / "model.html"
    model.to_html(path)
    return path


def test_the_page_has_what_a_reviewer_needs(file):
    page = Page(file.read_text(encoding="utf-8"))
    assert page.facts == {
        "Rows": "600",
        "Features": "2 used of 3",
        "Loss": "log loss, with a logit link",
        "Score": "log loss 0.25 out of sample (leave-one-out); 75.0% explained",
        "Classes": "&amp;, <i>",
        "Edits": 'removed a"; --',
        "keep": "['<b>']",
    }
    assert page.texts["h3"] == ["O'Neil", "<b>"]
    assert len(page.texts["svg"]) == 3
    assert page.texts["td"][-5:] == [
        "größe",
        f"{(patients().city == 'Bern').mean():.0%}",
        "1",
        "0.7648",
        "1.235",
    ]


def test_names_and_levels_stay_text(file):
    page = Page(file.read_text(encoding="utf-8"))
    assert not {"script", "b", "i"} & page.texts.keys()
    assert page.texts["title"] == ["PlantedClassifier of </title>"]
    drawn = {text.split(" (")[0] for text in page.texts["text"]}
    assert {"O'Neil", "<b>", "=1+1", "größe"} <= drawn
    assert set(LEVELS) <= set(page.texts["td"])


def test_the_page_stands_alone(tmp_path):
    model = additive(uniform_table(["a", "b"]), {(0, 1): np.multiply})
    with matplotlib.rc_context({"svg.image_inline": False}):
        page = page_of(model, tmp_path / "model.html")
    links = [value for name, value in page.attributes if name.endswith(("href", "src"))]
    assert {link[:5] for link in links if not link.startswith("#")} == {"data:"}
    assert not re.search(r"https?:|url\((?!#)", (tmp_path / "model.html").read_text(encoding="utf-8"))
    assert os.listdir(tmp_path) == ["model.html"]
    assert not pyplot.get_fignums()


def test_a_monotone_and_a_constant_model_have_pages(tmp_path):
    table = uniform_table(["a", "b"])
    page = page_of(monotone(table, [[1, 2]], [1, -1], lambda z: z[:, 0]), tmp_path / "model.html")
    assert page.texts["h3"] == ["b", "a"]
    assert page.facts["Score"] == "none: the fit held out no rows"
    assert "a constant" in page_of(additive(table, {}), tmp_path / "model.html").texts["p"][0]


def test_a_bad_path_is_named(mixed, tmp_path):
    for path in tmp_path, tmp_path / "absent" / "model.html":
        with pytest.raises(ValueError, match="a file in a folder that exists"):
            mixed.to_html(path)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_reads_the_names_as_text(file, tmp_path):
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update dump-dom" + " no-sandbox" * (
        hasattr(os, "geteuid") and not os.geteuid()
    )
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}"]
    done = subprocess.run([*command, file.as_uri()], capture_output=True, check=True, timeout=60)
    shown = Page(done.stdout.decode())
    assert not {"script", "b", "i"} & shown.texts.keys()
    assert shown.texts["text"] == Page(file.read_text(encoding="utf-8")).texts["text"]
