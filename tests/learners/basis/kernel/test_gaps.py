"""Streams that once drove predictions out of bounds."""

import numpy as np

from streamrbf import KernelRegressor

PAIRS = np.random.default_rng(0).normal(size=(1500, 2)).tolist()


def test_a_rarely_labelled_target_stays_near_its_range(multi_class):
    model, largest = multi_class(), 0.0
    for row, (a, b) in enumerate(PAIRS):
        x = {"a": a, "b": b}
        largest = max(largest, abs(model.predict_one(x).get("rare", 0.0)))
        model.learn_one(x, {"usual": a} | ({"rare": b} if row % 50 == 0 else {}))
    assert largest < 30


def test_a_kernel_without_a_ridge_stays_finite_on_noise():
    model, noise = KernelRegressor(ridge=0), np.random.default_rng(1).normal(0, 0.1, 600)
    for (a, b), error in zip(PAIRS, noise, strict=False):
        assert np.isfinite(model.predict_one({"a": a, "b": b}))
        model.learn_one({"a": a, "b": b}, np.sin(2 * a) + b + error)
    assert np.isfinite(model.basis.weights).all()
