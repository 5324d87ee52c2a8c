"""Any model file, of either format, gives a model that works or an error that names the file."""

import contextlib
import json
import os
import random
from pathlib import Path

import numpy as np
import pytest

import streamrbf
from tests.support import damage

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format_1"
N_MUTATIONS = int(os.environ.get("STREAMRBF_FUZZ_EXAMPLES", "12"))
ODD_VALUES = [None, True, -1, 0, 3, 10**12, 0.5, float("nan"), "", "auto", [], {}, {"list": []}]


def altered_json(value, rng):
    """Replace, drop or repeat one item, at any depth."""
    if not value or not isinstance(value, list | dict) or rng.random() < 0.1:
        return rng.choice(ODD_VALUES)
    if isinstance(value, dict):
        key = rng.choice(list(value))
        return {**value, key: altered_json(value[key], rng)}
    i = rng.randrange(len(value))
    items = rng.choices([[altered_json(value[i], rng)], [], [value[i]] * 2], [8, 1, 1])[0]
    return [*value[:i], *items, *value[i + 1 :]]


def altered_members(members, rng):
    """A whole archive, so that its checksums do not catch the change."""
    members, name = dict(members), rng.choice(sorted(members))
    if name == "streamrbf" or rng.random() < 0.3:
        header = altered_json(json.loads(members["streamrbf"].tobytes()), rng)
        members["streamrbf"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    elif rng.random() < 0.1:
        del members[name]
    elif members[name].size and rng.random() < 0.5:
        members[name] = members[name].copy()
        members[name].flat[rng.randrange(members[name].size)] = rng.choice([-1, 0, 7, 10**9])
    else:
        members[name] = rng.choice(damage(members[name]))
    return members


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["NGnetRegressor", "RBFRegressor", "MultiKernelRegressor"])
def test_an_altered_file_is_refused_or_works(tmp_path, name, version):
    path, original = tmp_path / "altered.model", FIXTURES / f"{name}.model"
    if version == 2:
        streamrbf.load(original).save(original := tmp_path / "original.model")
    with np.load(original) as archive:
        members = dict(archive)
    rng = random.Random(f"{name} {version}")
    for _ in range(N_MUTATIONS):
        with path.open("wb") as file:
            np.savez(file, **altered_members(members, rng))
        if rng.random() < 0.1:
            content, at = path.read_bytes(), rng.randrange(path.stat().st_size)
            path.write_bytes(content[:at] + rng.randbytes(4) + content[at + rng.choice([4, 99]) :])
        try:
            model = streamrbf.load(path)
        except ValueError as error:
            assert f"cannot load {path}" in str(error)
            continue
        x = dict.fromkeys(model.features, 0.5)
        prediction = model.predict_one(x)
        values = prediction.values() if isinstance(prediction, dict) else [prediction]
        assert np.isfinite(list(values)).all()
        with contextlib.suppress(ValueError):  # altered names or sizes may pass a stated limit
            for _ in range(3):
                model.learn_one(x, prediction)


@pytest.mark.parametrize("member", ["features.variance", "targets.variance"])
def test_a_negative_variance_is_refused(tmp_path, member):
    streamrbf.load(FIXTURES / "RBFRegressor.model").save(path := tmp_path / "altered.model")
    with np.load(path) as archive:
        members = dict(archive)
    members[member][0] = -1.0
    with path.open("wb") as file:
        np.savez(file, **members)
    with pytest.raises(ValueError, match="variance is negative"):
        streamrbf.load(path)
