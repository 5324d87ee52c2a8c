"""The error of a fitted model on held-out rows, beside those of simple baselines."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrbf.cli.classes import Classes
from streamrbf.cli.errors import NUMBER_HEADER, Floats, number_errors, show_class_errors
from streamrbf.cli.tables.kinds import MOST_CATEGORIES
from streamrbf.cli.terminal import notice, show_table

FEWEST_ROWS_TO_SPLIT = 10
MOST_SCORED_ROWS = 50_000


def n_held_out(n_rows: int, share: float) -> int:
    if not share:
        return 0
    if n_rows < FEWEST_ROWS_TO_SPLIT:
        notice(f"With fewer than {FEWEST_ROWS_TO_SPLIT} rows, none are held out to measure error.")
        return 0
    return min(max(2, round(share * n_rows)), n_rows - 2, MOST_SCORED_ROWS)


def show_held_out(
    model: Any, train: pa.Table, test: pa.Table, targets: Sequence[str], classes: Classes | None
) -> None:
    """Print the errors on `test` of a model, and of baselines fitted on `train`."""
    if not len(test):
        return
    print(f"Error on {len(test):,} held-out rows, drawn at random:")
    X = test.drop_columns(targets)
    if classes:
        truth = list(map(classes, test[targets[0]].to_pylist()))
        [(commonest, _)] = Counter(train[targets[0]].to_pylist()).most_common(1)
        guesses = {
            type(model).__name__: [model.predict_one(x, level=False) for x in X.to_pylist()],
            "baseline: the commonest class": [classes(commonest)] * len(truth),
        }
        show_class_errors(targets[0], truth, guesses)
    else:
        predicted = model.predict_many(X, level=False)
        _show_number_errors(type(model).__name__, predicted, train, test, targets)


def _show_number_errors(
    name: str, predicted: Any, train: pa.Table, test: pa.Table, targets: Sequence[str]
) -> None:
    known, unseen = _design(train.drop_columns(targets), test.drop_columns(targets))
    lines: list[Sequence[object]] = []
    for target in targets:
        y, truth = _floats(train[target]), _floats(test[target])
        has_y, has_truth = ~np.isnan(y), ~np.isnan(truth)
        if not (has_y.any() and has_truth.any()):
            continue
        mean = float(y[has_y].mean())
        slopes = np.linalg.lstsq(known[has_y], y[has_y] - mean)[0]
        predictions: dict[str, Any] = {
            name: _floats(predicted[target] if len(targets) > 1 else predicted),
            "baseline: linear regression": mean + unseen @ slopes,
            "baseline: the mean": mean,
        }
        lines += number_errors(target, truth, predictions)
    show_table(NUMBER_HEADER, lines, stderr=False)


def _floats(column: Any) -> Floats:
    return np.asarray(column, dtype=np.float64)


def _design(train: pa.Table, test: pa.Table) -> tuple[Floats, Floats]:
    """Return a constant, indicators and standardised numbers, with the mean for a missing one."""
    both, n_train = pa.concat_tables([train, test]), len(train)
    columns = [np.ones(len(both))]
    for column in both.columns:
        if pa.types.is_temporal(column.type):
            column = column.cast(pa.int64()).cast(pa.float64(), safe=False)
        if pa.types.is_floating(column.type):
            values = _floats(column)
            seen = values[:n_train][~np.isnan(values[:n_train])]
            if len(seen) and seen.std():
                columns.append(np.nan_to_num((values - seen.mean()) / seen.std()))
        else:
            counts = Counter(column[:n_train].drop_null().to_pylist())
            for value, _ in counts.most_common(MOST_CATEGORIES):
                columns.append(_floats(pc.equal(column, value).fill_null(False)))
    design = np.column_stack(columns)
    return design[:n_train], design[n_train:]
