"""`streamrbf score`."""

import statistics
from collections import Counter
from pathlib import Path

import click
import numpy as np

from streamrbf.cli import options
from streamrbf.cli.classes import Classes
from streamrbf.cli.command import Command
from streamrbf.cli.matching import match_schema, open_for
from streamrbf.cli.models import is_interpolator, load_trained
from streamrbf.cli.paths import expand
from streamrbf.cli.predictors import IntervalOptions, Predictor
from streamrbf.cli.scores import Scores, show_coverage
from streamrbf.cli.tables.names import matches
from streamrbf.cli.tables.values import Spelling
from streamrbf.cli.terminal import row_count, show_table, working

MOST_IMPORTANCES_SHOWN = 20
MOST_INTERVALS_CHECKED = 20_000  # enough for the coverage to within about half a percent


@click.command(cls=Command)
@options.model_path
@options.data
@click.option(
    "--interval",
    type=options.COVERAGE,
    default=0.9,
    metavar="COVERAGE",
    help="The interval to check.",
)
@options.spelling
def score(model_path: Path, data: tuple[str, ...], interval: float, spelling: Spelling) -> None:
    """Measure a saved model on the labelled rows of DATA.

    Prints its error beside those of baselines, the coverage of its intervals, and the importance
    of each feature. The model learns nothing.
    """
    model = load_trained(model_path)
    with open_for(model, expand(data), spelling, model.targets) as table, working("Scoring"):
        present = [name for name in model.targets if matches(name, table.header)]
        schema = match_schema(table, model, present or model.targets)
        classes, targets = Classes(table, schema, model), list(map(str, present))
        rows = schema.labelled(schema.collect(table.parts), table.source)
        predicted = Predictor(model, present).many(rows)
    scores = Scores(classes=classes.are_used)
    for target in targets:
        has_label = np.asarray(rows[target].is_valid())
        if len(truth := classes.of(rows[target])[has_label]):
            usual = statistics.mode(truth) if classes.are_used else truth.mean()
            last = np.append(np.array([usual], truth.dtype), truth[:-1])
            guesses = {type(model).__name__: predicted[f"{target}_pred"][has_label]}
            scores.add(target, truth, guesses | scores.baselines("of these rows", usual, last))
    print(f"Error on {row_count(len(rows))}:")
    scores.show()
    if is_interpolator(model):
        return
    print()
    if classes.are_used:
        expected = 1 - predicted[f"{targets[0]}_proba"].mean()
        print(f"By its own probabilities it expected a share of {expected:.4g}.")
    else:
        if len(rows) > MOST_INTERVALS_CHECKED:
            print(f"On {MOST_INTERVALS_CHECKED:,} of those rows, drawn at random:")
            drawn = np.random.default_rng(0).choice(len(rows), MOST_INTERVALS_CHECKED, False)
            rows = rows.take(np.sort(drawn))
        ends = Predictor(model, present, IntervalOptions(interval)).many(rows)
        bounded = {t: (rows[t], ends[f"{t}_lower"], ends[f"{t}_upper"]) for t in targets}
        show_coverage(interval, bounded)
    print()
    ranked = Counter(model.importances).most_common(MOST_IMPORTANCES_SHOWN)
    show_table(["feature", "importance"], ranked, stderr=False)
