"""dmmi as a user installs it: into a new environment, away from the checkout."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv"]

USE = """
import sys
from pathlib import Path
import dmmi

package = Path(dmmi.__file__).parent
assert package.is_relative_to(sys.prefix), package
assert (package / "py.typed").exists()
data = dmmi.datasets.make_monotone(n_samples=400, n_features=5)
additive = dmmi.AdditiveRegressor()
for model in additive, dmmi.SSAMRegressor(), dmmi.MMIRegressor(), dmmi.NearNetMMIRegressor(net_size=8):
    model.fit(data.X[:300], data.y[:300]).save("model.zip", overwrite=True)
    model.plot()
    model.to_html("model.html")
    assert dmmi.load("model.zip").score(data.X[300:], data.y[300:]) > 0.7, model
assert "SELECT" in additive.to_sql("policies", "sqlite")
assert dmmi.load(sys.argv[1]).selected_features_
"""


def wheel(folder):
    """Built by way of a source archive, from only the files that the Dockerfile copies."""
    first_stage = (ROOT / "deploy" / "Dockerfile").read_text().split("\nFROM ")[1]
    source = folder / "source"
    source.mkdir()
    for name in " ".join(re.findall(r"^COPY (.*) \S+$", first_stage, re.MULTILINE)).split():
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, source], check=True)
    (built,) = folder.glob("*.whl")
    return built


def git_url(folder):
    """The last commit, so a file that was never added is missed here."""
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("origin", [wheel, git_url])
def test_an_installed_copy_fits_plots_and_saves_with_or_without_the_solvers(tmp_path, origin):
    environment = tmp_path / "environment"
    subprocess.run([*UV, "venv", "--python", sys.executable, environment], check=True)
    subprocess.run([*UV, "pip", "install", "--python", environment, origin(tmp_path)], check=True)
    if origin is wheel:  # as where they have no wheels
        solvers = ["cvxpy", "highspy", "ortools"]
        subprocess.run([*UV, "pip", "uninstall", "--python", environment, *solvers], check=True)
    old_model = ROOT / "tests" / "store" / "fixtures" / "format-1" / "mmi-lipschitz" / "model"
    subprocess.run([environment / "bin" / "python", "-I", "-c", USE, old_model], cwd=tmp_path, check=True)
    shutil.rmtree(environment)
