"""RBF networks, written straight from the equations."""

import numpy as np

TRANSFERS = {
    "gaussian": lambda s: np.exp(-(s**2)),
    "cubic": lambda s: s**3,
    "thin_plate": lambda s: s**2 * np.log(np.where(s > 0, s, 1.0)),
    "cauchy": lambda s: 1 / (1 + s),
    "multiquadric": lambda s: np.sqrt(1 + s**2),
    "inverse_multiquadric": lambda s: 1 / np.sqrt(1 + s**2),
    "identity": lambda s: s,
    "matern32": lambda s: (1 + 3**0.5 * s) * np.exp(-(3**0.5) * s),
    "matern52": lambda s: (1 + 5**0.5 * s + 5 * s**2 / 3) * np.exp(-(5**0.5) * s),
    "wendland": lambda s: np.maximum(1 - s, 0) ** 4 * (4 * s + 1),  # in up to three dimensions
}


def distances(a, b):
    return np.linalg.norm(a[:, None] - b[None], axis=2)


def tail_columns(x, tail):
    ones = np.ones((len(x), 1))
    return {"none": ones[:, :0], "constant": ones, "linear": np.hstack([ones, x])}[tail]


def design(x, centers, width, transfer="gaussian", tail="linear"):
    """A column for each centre, then the tail's."""
    return np.hstack([TRANSFERS[transfer](distances(x, centers) / width), tail_columns(x, tail)])


def least_squares(x, y, centers, width, ridge, w=None, **form):
    """The function that minimises Σ w·error² + ridge·|centres' weights|²."""
    roots = np.diag(np.ones(len(x)) if w is None else np.sqrt(w))
    matrix = roots @ design(x, centers, width, **form)
    penalty = np.sqrt(ridge) * np.eye(len(centers), matrix.shape[1])
    weights = np.linalg.pinv(np.vstack([matrix, penalty]), rcond=1e-13)[:, : len(x)] @ roots @ y
    return lambda new: design(new, centers, width, **form) @ weights


def interpolant(x, y, width, **form):
    """The function through every row whose weights are orthogonal to the tail."""
    matrix = design(x, x, width, **form)
    border = matrix[:, len(x) :].T
    square = np.vstack([matrix, np.pad(border, ((0, 0), (0, len(border))))])
    weights = np.linalg.solve(square, np.r_[y, np.zeros(len(border))])
    return lambda new: design(new, x, width, **form) @ weights


def max_distance(centers):
    return distances(centers, centers).max() / np.sqrt(len(centers))


def neighbors(centers):
    nearest = np.sort(distances(centers, centers), axis=1)[:, 1:3]
    return np.sqrt(np.mean(nearest**2, axis=1))


def forward_selection(x, y, width, count, **form):
    """The rows that orthogonal least squares takes, found by refitting with each candidate."""

    def error(rows):
        return np.mean((least_squares(x, y, x[rows], width, 0.0, **form)(x) - y) ** 2)

    chosen = []
    for _ in range(count):
        rest = [row for row in range(len(x)) if row not in chosen]
        chosen.append(min(rest, key=lambda row: error([*chosen, row])))
    return chosen


def evaluate(table, x, transfer):
    """The function that a model's `basis` describes."""
    s = distances(x @ table.metric.T, table.centers @ table.metric.T) / table.widths
    return TRANSFERS[transfer](s) @ table.weights + table.intercepts + x @ table.slopes.T
