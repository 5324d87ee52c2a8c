"""Data and shorthands for the tests of RBF networks and kernels."""

import numpy as np

# With neither forgetting nor a level, a stream is plain least squares.
PLAIN = {"forgetting_factor": 1.0, "track_level": False}
METHODS = ("auto", "random", "kmeans", "ols", "optimize")
MATRIX = [[2.0, -0.6], [-0.6, 0.5]]
COUPLINGS = {
    "independent": {"coupling": "independent"},
    "shared": {"coupling": "shared"},
    "mixed": {"coupling": "mixed", "omega": 0.3},
    "matrix": {"coupling": MATRIX},
    "divergence_free": {"coupling": "divergence_free"},
    "curl_free": {"coupling": "curl_free"},
}


def points(n_rows, seed=0, n_features=2):
    return np.random.default_rng(seed).uniform(-2, 2, (n_rows, n_features))


def noisy(y, noise, seed=0):
    return y + noise * np.random.default_rng([seed, 1]).normal(size=y.shape)


def hills(x):
    return np.sin(1.5 * x[:, 0]) * np.cos(x[:, 1]) + 0.3 * x[:, 1] + 2


def pair(x):
    return np.c_[hills(x), x[:, 0] * np.cos(x[:, 1])]


def swirl(x):
    """No divergence, in two dimensions or three."""
    if x.shape[1] == 3:
        return np.sin(np.roll(x, 1, axis=1)) + np.cos(np.roll(x, 2, axis=1))
    a, b = x.T
    return np.c_[np.sin(a) * np.cos(b), -np.cos(a) * np.sin(b)]


def slope(x):
    """No curl: the gradient of Π sin(xₖ)."""
    return np.prod(np.sin(x), axis=1, keepdims=True) / np.tan(x)


FIELDS = {"divergence_free": swirl, "curl_free": slope}


def rmse(predicted, truth):
    return np.sqrt(np.mean((predicted - truth) ** 2))


def as_dict(values):
    return dict(enumerate(values.tolist()))


def learn_singly(model, x, y, w=None):
    for row, target, weight in zip(x, y, np.ones(len(x)) if w is None else w, strict=True):
        model.learn_one(as_dict(row), as_dict(target) if target.ndim else target, weight)
    return model


def stream(model, x, y):
    model.learn_many(x, y)
    return model


def fit(model, x, y, w=None):
    return model.fit(x, y, w)


def jacobian(model, point):
    return np.array([list(row.values()) for row in model.gradient_one(as_dict(point)).values()])


def variances(model, x):
    return np.array([[g.sigma**2 for g in model.predict_dist_one(as_dict(r)).values()] for r in x])
