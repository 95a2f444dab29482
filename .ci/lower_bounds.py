"""Print dmmi's dependencies, the optional ones too, each pinned to its declared lower bound."""

import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
for requirement in chain(project["dependencies"], *project["optional-dependencies"].values()):
    name, bound_and_marker = requirement.split(">=")
    print(f"{name}=={bound_and_marker}")
