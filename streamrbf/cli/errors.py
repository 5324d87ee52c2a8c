"""Tables of the errors of several predictors on the same rows."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrbf.cli.terminal import show_table

Floats = NDArray[np.float64]

NUMBER_HEADER = ["target", "model", "RMSE", "MAE", "R²"]


def number_errors(
    target: Hashable, truth: Floats, predictions: Mapping[str, Any]
) -> Iterator[tuple[object, ...]]:
    """Yield a line for each predictor, over the rows in which `truth` is not NaN."""
    has_truth = ~np.isnan(truth)
    variance = truth[has_truth].var()
    for name, prediction in predictions.items():
        errors = (truth - prediction)[has_truth]
        mse = np.mean(errors**2)
        r2 = f"{1 - mse / variance: .4f}" if variance else ""
        yield target, name, math.sqrt(mse), float(np.abs(errors).mean()), r2


def show_class_errors(
    target: Hashable, truth: Sequence[Hashable], predictions: Mapping[str, Sequence[Hashable]]
) -> None:
    lines = [
        (target, name, sum(a != b for a, b in zip(truth, guesses, strict=True)) / len(truth))
        for name, guesses in predictions.items()
    ]
    show_table(["target", "model", "share wrong"], lines, stderr=False)
