"""Write the saved models that the present format lacks: `python -m tests.store.write_fixtures`.

Each format has a folder under fixtures/. A model there is never written again: it is the proof that
users' files still open.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import dmmi
from dmmi.store._group import FORMAT_VERSION
from tests.ecosystem.kinds import make, table_for

FIXTURES = Path(__file__).parent / "fixtures"
PRESENT = FIXTURES / f"format-{FORMAT_VERSION}"


def bump(U, V):
    return np.exp(-((U[:, None] - V[None]) ** 2).sum(axis=2))


MODELS = {
    "anova": ("anova", {}),
    "anova-constant": ("anova", {}),
    "shrunk": ("shrunk", {}),
    "shrunk-callable": ("shrunk", {"kernel": bump, "alpha": 0.01, "clip": True}),
    "shrunk-constant": ("shrunk", {}),
    "mmi": ("mmi", {"calibrate": True}),
    "mmi-constant": ("mmi", {}),
    "mmi-isotonic": ("mmi", {"link": "isotonic"}),
    "mmi-lipschitz": ("mmi", {"link": "lipschitz", "lipschitz": 2.0, "n_indices": 2, "calibrate": False}),
    "near-net": ("near-net", {}),
    "near-net-constant": ("near-net", {}),
    "near-net-paper": ("near-net", {"variant": "paper", "lipschitz": 2.0, "penalty": 0.01, "net_size": 2}),
}


def main():
    for name, (kind, parameters) in MODELS.items():
        folder = PRESENT / name
        if folder.exists():
            continue
        X, y = table_for(kind, 80)
        model = make(kind, **parameters).fit(X, 0 * y + 2.5 if name.endswith("-constant") else y)
        model.save(folder / "model")
        rows = table_for(kind, 8, seed=1)[0]
        rows.to_json(folder / "rows.json", orient="table", double_precision=6)
        expected = {"selected": model.selected_features_, "outputs": outputs(model, folder).tolist()}
        (folder / "expected.json").write_text(json.dumps(expected) + "\n")


def load(folder):
    return dmmi.load(folder / "model", kernel=bump if folder.name.endswith("-callable") else None)


def outputs(model, folder):
    """The prediction, the interval, and the terms or indices, for the folder's rows."""
    rows = pd.read_json(folder / "rows.json", orient="table")
    parts = model.predict_terms if hasattr(model, "predict_terms") else model.predict_indices
    return np.column_stack([model.predict(rows), *model.predict_interval(rows), parts(rows)])


if __name__ == "__main__":
    main()
