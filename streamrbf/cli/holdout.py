"""Holding rows out of a fit, and the error on them beside those of simple baselines."""

import re
import statistics
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrbf.cli.classes import Classes
from streamrbf.cli.predictors import Predictor
from streamrbf.cli.scores import Scores
from streamrbf.cli.tables.contents import MOST_CATEGORIES, Content, content_of
from streamrbf.cli.tables.names import TIME_NAME
from streamrbf.cli.tables.table import Table
from streamrbf.cli.terminal import notice

FEWEST_ROWS_TO_SPLIT = 10
MOST_SCORED_ROWS = 50_000
IN_ORDER = 0.8  # the net share of steps that go one way, or the correlation of time with place


class Order(NamedTuple):
    """The column of times that the rows follow. Without `times`, a row's place is its time."""

    column: str
    is_rising: bool
    times: Any = None

    def latest_first(self, n_rows: int) -> Any:
        places = np.arange(n_rows) if self.is_rising else -np.arange(n_rows)
        return np.argsort(places if self.times is None else self.times, kind="stable")[::-1]


def n_held_out(n_rows: int, share: float) -> int:
    if not share:
        return 0
    if n_rows < FEWEST_ROWS_TO_SPLIT:
        notice(f"With fewer than {FEWEST_ROWS_TO_SPLIT} rows, none are held out to measure error.")
        return 0
    return min(max(2, round(share * n_rows)), n_rows - 2, MOST_SCORED_ROWS)


def time_order(table: Table, X: pa.Table, targets: list[str]) -> Order | None:
    """Find dates, or numbers named as times, that the rows follow, if only within each series.

    Of a column that is not in `X`, the first rows speak for all.
    """
    for key in (key for key in table.header if key not in targets):
        kind = content_of(None, cells := table.sampled(key), raw=True)
        if kind is not Content.DATE and not (kind is Content.NUMBER and TIME_NAME.search(key)):
            continue
        is_whole = key in X.column_names and not pa.types.is_string(X[key].type)
        try:
            times = _floats(
                X[key] if is_whole else pa.array(table.reader.read(kind, c) for c in cells)
            )
        except ValueError:
            continue
        if (steps := np.sign(np.diff(known := times[~np.isnan(times)]))).any():
            trend = np.corrcoef(np.argsort(known, kind="stable"), np.arange(len(known)))[0, 1]
            if abs(way := max(steps.sum() / np.abs(steps).sum(), trend, key=abs)) > IN_ORDER:
                is_cyclic = kind is Content.NUMBER and re.search("day|week|month", key, re.I)
                by_value = is_whole and not is_cyclic
                return Order(key, way > 0, np.nan_to_num(times, nan=-np.inf) if by_value else None)
    return None


def show_held_out(
    models: tuple[Any, Any],
    train: pa.Table,
    test: pa.Table,
    targets: list[str],
    order: Order | None,
    classes: Classes,
) -> None:
    """Print the errors on `test` of a model and of baselines that were fitted without it.

    The second model has learned those rows too, and is shown only if it does worse even so.
    """
    how = f"the latest by {order.column!r}" if order else "drawn at random"
    print(f"Error on {len(test):,} held-out rows, {how}:")
    name, final = type(models[0]).__name__, "the saved model, which has learned them"
    learned = [t for t in targets if len(targets) == 1 or t in models[0].targets]
    scores = Scores(classes=classes.are_used)
    tried, saved = (Predictor(model, learned).many(test) for model in models)
    for target in learned:
        guesses = {name: tried[f"{target}_pred"], final: saved[f"{target}_pred"]}
        if classes.are_used:
            guesses["baseline: the commonest class"] = statistics.mode(classes.of(train[target]))
        else:
            guesses |= _linear_baselines(train, test, target, targets)
        scores.add(target, classes.of(test[target]), guesses)
        scores.drop_unless_worse(target, final, than=name)
    scores.show()


def _floats(column: Any) -> Any:
    if pa.types.is_temporal(column.type):
        column = column.cast(pa.int64())
    return np.asarray(column.cast(pa.float64(), safe=False))


def _linear_baselines(
    train: pa.Table, test: pa.Table, target: str, targets: list[str]
) -> dict[str, Any]:
    """Regress on indicators and standardised numbers, with the mean for a missing one."""
    train = train.filter(train[target].is_valid())
    both, n_train = pa.concat_tables([train, test]).drop_columns(targets), len(train)
    columns = [np.ones(len(train) + len(test))]
    for column in both.columns if n_train else ():
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            counts = Counter(column[:n_train].drop_null().to_pylist())
            for value, _ in counts.most_common(MOST_CATEGORIES):
                columns.append(_floats(pc.equal(column, value).fill_null(False)))
        elif pa.types.is_list(column.type):
            continue
        elif len(seen := _floats(column[:n_train].drop_null())) and seen.std():
            columns.append(np.nan_to_num((_floats(column) - seen.mean()) / seen.std()))
    design, y = np.column_stack(columns), _floats(train[target])
    linear = design[n_train:] @ np.linalg.lstsq(design[:n_train], y)[0]
    return (
        {"baseline: linear regression": linear, "baseline: the mean": y.mean()} if n_train else {}
    )
