"""The examples, the manual's code and the benchmarks run as they stand."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from benchmarks.__main__ import NAMES

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PYTHON_BLOCK = re.compile(r"^ *```python\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def samples(page):
    return [textwrap.dedent(block) for block in PYTHON_BLOCK.findall(page.read_text(encoding="utf-8"))]


PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))) if samples(page)]


def run(folder, *arguments):
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | {"MPLBACKEND": "Agg"},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(example, tmp_path):
    run(tmp_path, example)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_samples_of_a_page_in_order(page, tmp_path):
    # With -c, as in a notebook, a cluster's processes do not run the samples again.
    run(tmp_path, "-c", "\n".join(samples(page)))


@pytest.mark.parametrize("name", NAMES)
def test_quick_benchmark_writes_its_page(name, tmp_path):
    run(ROOT, "-m", "benchmarks", name, "--quick", "--output", tmp_path)
    page = (tmp_path / f"{name}.md").read_text(encoding="utf-8")
    assert "| ---" in page
    for plot in re.findall(r"!\[.*\]\((.*)\)", page):
        assert (tmp_path / plot).exists()
