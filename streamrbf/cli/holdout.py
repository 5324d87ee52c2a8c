"""The error of a fitted model on held-out rows, beside those of simple baselines."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamrbf.cli.terminal import notice, show_table

Floats = NDArray[np.float64]

FEWEST_ROWS_TO_SPLIT = 10
MOST_SCORED_ROWS = 50_000


def n_held_out(n_rows: int, share: float) -> int:
    if not share:
        return 0
    if n_rows < FEWEST_ROWS_TO_SPLIT:
        notice(f"With fewer than {FEWEST_ROWS_TO_SPLIT} rows, none are held out to measure error.")
        return 0
    return min(max(2, round(share * n_rows)), n_rows - 2, MOST_SCORED_ROWS)


def show_held_out(model: Any, train: pa.Table, test: pa.Table, targets: Sequence[str]) -> None:
    """Print the errors on `test` of a model, and of baselines fitted on `train`."""
    if not len(test):
        return
    predicted = model.predict_many(test.drop_columns(targets), level=False)
    known, unseen = _design(train.drop_columns(targets), test.drop_columns(targets))
    lines = []
    for target in targets:
        y, truth = _floats(train[target]), _floats(test[target])
        has_y, has_truth = ~np.isnan(y), ~np.isnan(truth)
        if not (has_y.any() and has_truth.any()):
            continue
        mean = float(y[has_y].mean())
        slopes = np.linalg.lstsq(known[has_y], y[has_y] - mean)[0]
        predictions: dict[str, Any] = {
            type(model).__name__: _floats(predicted[target] if len(targets) > 1 else predicted),
            "baseline: linear regression": mean + unseen @ slopes,
            "baseline: the mean": mean,
        }
        spread = truth[has_truth].var()
        for name, prediction in predictions.items():
            errors = (truth - prediction)[has_truth]
            mse = np.mean(errors**2)
            r2 = f"{1 - mse / spread: .4f}" if spread else ""
            lines.append((target, name, math.sqrt(mse), float(np.abs(errors).mean()), r2))
    print(f"Error on {len(test):,} held-out rows, drawn at random:")
    show_table(["target", "model", "RMSE", "MAE", "R²"], lines, stderr=False)


def _floats(column: Any) -> Floats:
    return np.asarray(column, dtype=np.float64)


def _design(train: pa.Table, test: pa.Table) -> tuple[Floats, Floats]:
    """Return a constant, indicators and standardised numbers, with the mean for a missing one."""
    both, n_train = pa.concat_tables([train, test]), len(train)
    columns = [np.ones(len(both))]
    for column in both.columns:
        if pa.types.is_floating(column.type):
            values = _floats(column)
            seen = values[:n_train][~np.isnan(values[:n_train])]
            if len(seen) and seen.std():
                columns.append(np.nan_to_num((values - seen.mean()) / seen.std()))
        else:
            for value in column[:n_train].unique().drop_null():
                columns.append(_floats(pc.equal(column, value).fill_null(False)))
    design = np.column_stack(columns)
    return design[:n_train], design[n_train:]
