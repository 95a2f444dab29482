"""Write the saved models that the present format lacks: `python -m tests.store.write_fixtures`.

Each format has a folder under fixtures/. Once a format is released, its models are never written again:
they are the proof that users' files still open.
"""

import json
from pathlib import Path

import pandas as pd

from dmmi.store._group import FORMAT_VERSION
from tests.store.models import MODELS, outputs

FIXTURES = Path(__file__).parent / "fixtures"
PRESENT = FIXTURES / f"format-{FORMAT_VERSION}"


def main():
    for name, fit in MODELS.items():
        folder = PRESENT / name
        if (folder / "expected.json").exists():
            continue
        model, rows = fit()
        model.save(folder / "model.zip", overwrite=True)
        rows.to_json(folder / "rows.json", orient="table", double_precision=6)
        expected = {"selected": model.selected_features_, "outputs": outputs(model, rows_in(folder)).tolist()}
        (folder / "expected.json").write_text(json.dumps(expected) + "\n")


def model_in(folder):
    (path,) = folder.glob("model*")
    return path


def rows_in(folder):
    return pd.read_json(folder / "rows.json", orient="table")


if __name__ == "__main__":
    main()
