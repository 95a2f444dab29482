"""Write this release's saved models: `python -m tests.store.write_fixtures`.

Each release adds a folder under fixtures/. Those of earlier releases are never written again: they are
the proof that users' files still open.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import dmmi
from tests.ecosystem.kinds import make, table_for

FIXTURES = Path(__file__).parent / "fixtures"

MODELS = {
    "anova": ("anova", {}),
    "shrunk": ("shrunk", {}),
    "mmi": ("mmi", {"calibrate": True}),
    "mmi-isotonic": ("mmi", {"link": "isotonic"}),
    "near-net": ("near-net", {}),
}


def main():
    for name, (kind, parameters) in MODELS.items():
        folder = FIXTURES / dmmi.__version__ / name
        model = make(kind, **parameters).fit(*table_for(kind, 80))
        model.save(folder / "model", overwrite=True)
        rows = table_for(kind, 8, seed=1)[0]
        rows.to_json(folder / "rows.json", orient="table", double_precision=6)
        expected = {"selected": model.selected_features_, "outputs": outputs(model, folder).tolist()}
        (folder / "expected.json").write_text(json.dumps(expected) + "\n")


def outputs(model, folder):
    """The prediction, the interval, and the terms or indices, for the folder's rows."""
    rows = pd.read_json(folder / "rows.json", orient="table")
    parts = model.predict_terms if hasattr(model, "predict_terms") else model.predict_indices
    return np.column_stack([model.predict(rows), *model.predict_interval(rows), parts(rows)])


if __name__ == "__main__":
    main()
