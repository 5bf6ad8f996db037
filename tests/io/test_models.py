import json

import numpy as np
import pytest

from neurojax.errors import InputError
from neurojax.io.models import load_model, save_model


def test_a_model_comes_back_as_it_was(tmp_path):
    model = {"a": [np.arange(3, dtype=np.int32), {"b": None, "c": "007"}], "d": np.float32(0.1)}
    save_model(tmp_path / "model", model)
    np.testing.assert_equal(load_model(tmp_path / "model"), model)


def test_objects_are_never_pickled_and_a_failed_save_leaves_nothing(tmp_path):
    with pytest.raises(ValueError, match="pickle"):
        save_model(tmp_path / "model", {"a": np.array([{}], object)})
    assert not list(tmp_path.iterdir())


def test_a_damaged_or_newer_model_is_refused_by_name(tmp_path):
    save_model(tmp_path / "model", {"a": np.zeros(100)})
    (tmp_path / "model/arrays.npz").write_bytes(b"PK\x03\x04")
    with pytest.raises(InputError, match="not a whole saved model"):
        load_model(tmp_path / "model")
    (tmp_path / "model/model.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        load_model(tmp_path / "model")
