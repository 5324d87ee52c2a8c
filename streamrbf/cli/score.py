"""`streamrbf score`."""

from array import array
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from streamrbf.cli.classes import Classes
from streamrbf.cli.command import Command
from streamrbf.cli.errors import NUMBER_HEADER, number_errors, show_class_errors
from streamrbf.cli.matching import match_schema
from streamrbf.cli.models import is_classifier, load_trained
from streamrbf.cli.options import COVERAGE, EXISTING_FILE, bad_row_option, spelling_options
from streamrbf.cli.paths import expand
from streamrbf.cli.predictors import Predictor, Spread
from streamrbf.cli.tables.names import listed, matches
from streamrbf.cli.tables.table import Spelling, open_table
from streamrbf.cli.terminal import counting, row_count, show_table

Labelled = Iterable[tuple[dict[Hashable, Any], dict[Hashable, Any]]]

MOST_IMPORTANCES_SHOWN = 20


@click.command(cls=Command)
@click.argument("model_path", metavar="MODEL", type=EXISTING_FILE)
@click.argument("data", nargs=-1, required=True)
@click.option(
    "--interval", type=COVERAGE, default=0.9, metavar="COVERAGE", help="The interval to check."
)
@bad_row_option
@spelling_options
def score(
    model_path: Path, data: tuple[str, ...], interval: float, on_bad_row: str, spelling: Spelling
) -> None:
    """Measure a saved model on the labelled rows of DATA.

    Prints its error beside those of baselines, the coverage of its intervals, and the importance
    of each feature. The model learns nothing.
    """
    model = load_trained(model_path)
    wanted = [str(name) for name in (*model.features, *model.targets)]
    with open_table(expand(data), spelling, wanted) as table:
        targets = [name for name in model.targets if matches(name, table.header)]
        schema = match_schema(table, model, targets or model.targets)
        schema.skips_bad_rows = on_bad_row == "skip"
        with counting("Scoring", table.rows) as rows:
            labelled = _labelled(schema.sound(rows), table.source, targets)
            if is_classifier(model):
                _score_classes(model, labelled, Classes(table, schema, model))
            else:
                _score_numbers(model, labelled, targets, interval)
    ranked = Counter(model.importances).most_common(MOST_IMPORTANCES_SHOWN)
    print()
    show_table(["feature", "importance"], ranked, stderr=False)


def _labelled(rows: Labelled, source: str, targets: Sequence[Hashable]) -> Labelled:
    has_any = False
    for x, y in rows:
        if any(label is not None for label in y.values()):
            has_any = True
            yield x, y
    if not has_any:
        raise ValueError(f"No row of {source} has a value of {listed(targets)}.")


def _score_numbers(
    model: Any, rows: Labelled, targets: Sequence[Hashable], coverage: float
) -> None:
    predictor = Predictor(model, targets, Spread(coverage), level=False)
    labels, answers = array("d"), array("d")
    for x, y in rows:
        labels.extend(np.nan if label is None else label for label in y.values())
        answers.extend(predictor(x))
    truths = np.reshape(labels, (-1, len(targets)))
    by_target = np.reshape(answers, (len(truths), len(targets), -1)).swapaxes(0, 1)
    errors, intervals = list[Sequence[object]](), list[Sequence[object]]()
    for target, column, said in zip(targets, truths.T, by_target, strict=True):
        if not (has_truth := ~np.isnan(column)).any():
            continue
        truth, (prediction, lower, upper) = column[has_truth], said[has_truth].T
        predictions = {
            type(model).__name__: prediction,
            "baseline: the mean of these rows": truth.mean(),
            "baseline: the last value": np.append(truth.mean(), truth[:-1]),
        }
        errors += number_errors(target, truth, predictions)
        covered = np.mean((lower <= truth) & (truth <= upper))
        intervals.append((target, f"{100 * coverage:g}%", f"{covered:.1%}", np.mean(upper - lower)))
    print(f"Error on {row_count(len(truths))}:")
    show_table(NUMBER_HEADER, errors, stderr=False)
    print()
    show_table(["target", "interval", "coverage", "mean width"], intervals, stderr=False)


def _score_classes(model: Any, rows: Labelled, classes: Classes) -> None:
    predictor = Predictor(model, model.targets, Spread(), level=False)
    truth, guesses, confidence = [], [], 0.0
    for x, y in rows:
        guess, probability = predictor(x)
        truth.append(classes(*y.values()))
        guesses.append(guess)
        confidence += probability
    [(commonest, _)] = Counter(truth).most_common(1)
    predictions = {
        type(model).__name__: guesses,
        "baseline: the commonest of these rows": [commonest] * len(truth),
        "baseline: the last class": [commonest, *truth[:-1]],
    }
    print(f"Error on {row_count(len(truth))}:")
    show_class_errors(model.targets[0], truth, predictions)
    print(f"\nBy its own probabilities it expected a share of {1 - confidence / len(truth):.4g}.")
