"""The reference problems, each as the mean of five draws."""

import numpy as np

from streamrbf import NGnetRegressor


def grid(reach, n_points):
    axis = np.linspace(-reach, reach, n_points)
    return np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)


def cross(X):
    a, b = X.T**2
    return np.max([np.exp(-10 * a), np.exp(-50 * b), 1.25 * np.exp(-5 * (a + b))], axis=0)


def ripple(X):
    return np.sinc(np.hypot(*X.T) / np.pi)


def test_the_cross_from_a_stream():
    test, errors = grid(1, 41), []
    for seed in range(5):
        random = np.random.default_rng(seed)
        X = random.uniform(-1, 1, (50_000, 2))
        model = NGnetRegressor()
        model.learn_many(X, cross(X) + random.normal(0, 0.1, len(X)))
        errors.append(np.mean((model.predict_many(test) - cross(test)) ** 2) / cross(test).var())
    assert np.mean(errors) <= 0.004


def test_sin_r_over_r_from_a_batch():
    errors = []
    for seed in range(5):
        X, test = np.random.default_rng(seed).uniform(-10, 10, (2, 1000, 2))
        model = NGnetRegressor(n_units=20).fit(X, ripple(X))
        errors.append(np.sqrt(np.mean((model.predict_many(test) - ripple(test)) ** 2)))
    assert np.mean(errors) <= 0.056
