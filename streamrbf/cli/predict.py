"""`streamrbf predict`."""

from pathlib import Path

import click

from streamrbf.cli.command import Command
from streamrbf.cli.models import load_trained
from streamrbf.cli.options import EXISTING_FILE, interval_option, spelling_options
from streamrbf.cli.output import Output, Predictor
from streamrbf.cli.tables.roles import match_schema
from streamrbf.cli.tables.table import Spelling, expand, open_table
from streamrbf.cli.terminal import counting


@click.command(cls=Command)
@click.argument("model_path", metavar="MODEL", type=EXISTING_FILE)
@click.argument("data", nargs=-1, required=True)
@interval_option
@spelling_options
def predict(
    model_path: Path, data: tuple[str, ...], interval: float | None, spelling: Spelling
) -> None:
    """Predict each row of DATA with a saved model.

    Writes CSV: the input's columns, then COL_pred for each target. DATA is files, a quoted
    pattern, or - for standard input.
    """
    model = load_trained(model_path)
    paths = expand(data)
    predictor = Predictor(model, model.targets, interval, level=False)
    with open_table(paths, spelling, [str(name) for name in model.features]) as table:
        schema = match_schema(table, model)
        output = Output(table.header, schema, predictor.names, flush=False)
        with counting("Predicting", table.rows, beside_output=True) as rows:
            for row in rows:
                x, _ = schema.split(row)
                output.write(row, predictor(x))
