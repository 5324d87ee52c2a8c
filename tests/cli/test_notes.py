"""What the commands store with a model."""

import copy
import pickle

import streamrbf


def test_notes_travel_with_a_model_and_only_the_spelling_with_a_clone():
    model = streamrbf.NGnetRegressor()
    model._notes = notes = {"spelling": {"missing": ["-999"]}, "delay": 3}
    model.save("m")
    for twin in (streamrbf.load("m"), copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert twin._notes == notes
    assert (
        model.clone()._notes == streamrbf.merge([model])._notes == {"spelling": notes["spelling"]}
    )
