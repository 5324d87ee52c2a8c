"""Adam (Kingma and Ba), on a parameter whose first axis holds these four matrices."""

from __future__ import annotations

import math

from streamrbf.numerics import lanes
from streamrbf.numerics.compile.jit import entry_point
from streamrbf.numerics.lanes import fma, load, store
from streamrbf.numerics.state import Array

VALUE, GRADIENT, _MEAN, _SQUARE = range(4)
_MEAN_DECAY, _SQUARE_DECAY = 0.9, 0.99


@entry_point
def step(parameter: Array, step_size: float, steps: int) -> None:
    """Take step number `steps`, and clear the gradient. Rows are whole `Lanes`."""
    step_size *= math.sqrt(1.0 - _SQUARE_DECAY**steps) / (1.0 - _MEAN_DECAY**steps)
    for row in range(parameter.shape[1]):
        values, gradients = parameter[VALUE, row], parameter[GRADIENT, row]
        means, squares = parameter[_MEAN, row], parameter[_SQUARE, row]
        for start in range(0, len(values), lanes.width(values)):
            gradient = load(gradients, start)
            mean = fma(_MEAN_DECAY, load(means, start) - gradient, gradient)
            square = fma(gradient, gradient, 1e-20)  # never subnormal, which is slow
            square = fma(_SQUARE_DECAY, load(squares, start) - square, square)
            store(
                values, start, load(values, start) - step_size * mean / lanes.sqrt(square + 1e-10)
            )
            store(means, start, mean)
            store(squares, start, square)
            store(gradients, start, lanes.zeros(values))
