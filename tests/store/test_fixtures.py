"""Models saved in every format still open and predict the same."""

import json

import numpy as np
import pytest

from tests.store.write_fixtures import FIXTURES, load, outputs

every_fixture = pytest.mark.parametrize(
    "folder", sorted(FIXTURES.glob("*/*")), ids=lambda folder: f"{folder.parent.name}/{folder.name}"
)


@every_fixture
@pytest.mark.filterwarnings("ignore::UserWarning")  # of rows out of range, and of fits with no folds
def test_a_saved_model_still_opens(folder):
    model, expected = load(folder), json.loads((folder / "expected.json").read_text())
    np.testing.assert_allclose(outputs(model, folder), expected["outputs"], rtol=1e-8, atol=1e-8)
    assert model.selected_features_ == expected["selected"]
    assert model.summary().empty == folder.name.endswith("-constant")
    assert "feature_importance" in model.to_xarray()
