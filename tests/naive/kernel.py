"""Vector-valued kernel ridge regression, with the whole nD × nD matrix written out."""

import numpy as np

from tests.naive.rbf import TRANSFERS

RADIAL = ("matern32", "matern52", "wendland")
KERNELS = ("gaussian", "laplace", "polynomial", "linear", "periodic", *RADIAL)
FIELDS = ("divergence_free", "curl_free")


def scalar_kernel(a, b, width, kernel="gaussian", degree=3, offset=1.0, period=1.0):
    delta, c = a[:, None] - b[None], width**-2.0
    if kernel in RADIAL:
        return TRANSFERS[kernel](np.linalg.norm(delta, axis=2) / width)
    match kernel:
        case "gaussian":
            return np.exp(-c * np.sum(delta**2, axis=2))
        case "laplace":
            return np.exp(-np.sum(np.abs(delta), axis=2) / width)
        case "polynomial":
            return (offset + c * a @ b.T) ** degree
        case "linear":
            return c * a @ b.T
    return np.prod(np.exp(-2 * c * np.sin(np.pi * delta / period) ** 2), axis=2)


def matrix_kernel(a, b, size, width, coupling="independent", omega=None, **options):
    """K(a, b), with the `size` targets of each row together."""
    delta, c, eye = a[:, None] - b[None], width**-2.0, np.eye(size)
    outer = delta[..., :, None] * delta[..., None, :]
    squares = np.sum(delta**2, axis=2)[..., None, None]
    if not isinstance(coupling, str):
        blocks = np.asarray(coupling)
    elif coupling == "independent":
        blocks = eye
    elif coupling == "shared":
        blocks = np.ones((size, size))
    elif coupling == "mixed":
        blocks = omega * np.ones((size, size)) + (1 - omega * size) * eye
    elif coupling == "divergence_free":
        blocks = 2 * c * (2 * c * outer + (size - 1 - 2 * c * squares) * eye)
    else:
        blocks = 2 * c * (eye - 2 * c * outer)
    blocks = scalar_kernel(a, b, width, **options)[..., None, None] * blocks
    return blocks.transpose(0, 2, 1, 3).reshape(len(a) * size, len(b) * size)


def _tail(x, size, tail):
    return np.tile(np.eye(size), (len(x), 1))[:, : size if tail == "constant" else 0]


def posterior(x, y, new, ridge, tail="constant", w=None, **kernel):
    """Mean and variance at `new` of the Gaussian process with noise `ridge` and a flat tail.

    Entries of `y` that are NaN are left out.
    """
    size, seen = y.shape[1], ~np.isnan(y.ravel())
    noise = ridge / np.repeat(np.ones(len(x)) if w is None else w, size)
    gram = (matrix_kernel(x, x, size, **kernel) + np.diag(noise))[seen][:, seen]
    border = _tail(x, size, tail)[seen]
    square = np.block([[gram, border], [border.T, np.zeros((border.shape[1],) * 2)]])
    across = np.hstack([matrix_kernel(new, x, size, **kernel)[:, seen], _tail(new, size, tail)])
    smoother = np.linalg.solve(square, across.T).T
    mean = smoother[:, : seen.sum()] @ y.ravel()[seen]
    variance = matrix_kernel(new, new, size, **kernel).diagonal() - np.sum(smoother * across, 1)
    return mean.reshape(-1, size), variance.reshape(-1, size)


def inducing(x, y, points, new, ridge, **kernel):
    """The best function of the kernels at `points` and a constant, for every row."""
    size = y.shape[1]

    def design(rows):
        return np.hstack(
            [matrix_kernel(rows, points, size, **kernel), _tail(rows, size, "constant")]
        )

    penalty = np.pad(ridge * matrix_kernel(points, points, size, **kernel), (0, size))
    matrix = design(x)
    weights = np.linalg.lstsq(matrix.T @ matrix + penalty, matrix.T @ y.ravel())[0]
    return (design(new) @ weights).reshape(-1, size)


def evaluate(table, x, coupling="independent", **options):
    """The function that a model's `basis` describes."""
    a, b = ((rows - table.origin) @ table.metric.T for rows in (x, table.centers))
    coupling = coupling if isinstance(coupling, str) and coupling in FIELDS else "independent"
    matrix = matrix_kernel(a, b, len(table.intercepts), table.widths[0], coupling, **options)
    return (matrix @ table.weights.ravel()).reshape(len(x), -1) + table.intercepts
