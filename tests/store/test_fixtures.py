"""Models saved by every release still open and predict the same."""

import json

import numpy as np
import pytest

import dmmi
from tests.store.write_fixtures import FIXTURES, MODELS, outputs


def test_this_release_has_its_fixtures():
    assert {folder.name for folder in (FIXTURES / dmmi.__version__).iterdir()} == MODELS.keys()


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("*/*")), ids=lambda f: f"{f.parent.name}/{f.name}")
def test_a_saved_model_still_opens(folder):
    model, expected = dmmi.load(folder / "model"), json.loads((folder / "expected.json").read_text())
    np.testing.assert_allclose(outputs(model, folder), expected["outputs"], rtol=1e-8, atol=1e-8)
    assert model.selected_features_ == expected["selected"]
    assert len(model.summary()) > 1
    assert "feature_importance" in model.to_xarray()
