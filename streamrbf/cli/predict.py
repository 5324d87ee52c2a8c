"""`streamrbf predict`."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import click

from streamrbf.cli.command import Command
from streamrbf.cli.models import load_trained, parts_of
from streamrbf.cli.options import (
    EXISTING_FILE,
    interval_option,
    spelling_options,
    spreadsheet_option,
)
from streamrbf.cli.output import Output, Predictor
from streamrbf.cli.paths import expand
from streamrbf.cli.tables.roles import match_schema
from streamrbf.cli.tables.rows import Row
from streamrbf.cli.tables.schema import Schema
from streamrbf.cli.tables.table import Spelling, open_table
from streamrbf.cli.terminal import counting, notice


@click.command(cls=Command)
@click.argument("model_path", metavar="MODEL", type=EXISTING_FILE)
@click.argument("data", nargs=-1, required=True)
@interval_option
@spreadsheet_option
@spelling_options
def predict(
    model_path: Path,
    data: tuple[str, ...],
    interval: float | None,
    spreadsheet_safe: bool,
    spelling: Spelling,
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
        output = Output(table, schema, predictor.names, flush=False, defuse=spreadsheet_safe)
        unseen = UnseenCategories(model, schema)
        with counting("Predicting", table.rows, beside_output=True) as rows:
            for row in rows:
                x, _ = schema.split(row)
                unseen.point_out(row, x)
                output.write(row, predictor(x))


class UnseenCategories:
    """Names, once for each column, a value that the model did not learn."""

    def __init__(self, model: Any, schema: Schema) -> None:
        from streamrbf.inputs.columns import category_of  # `--help` needs no Numba.

        self._category_of = category_of
        self._known = set(parts_of(model)[1].features)
        self._watched = schema.categories

    def point_out(self, row: Row, x: Mapping[Hashable, Any]) -> None:
        for name in list(self._watched):
            if x[name] and str(self._category_of(name, x[name])) not in self._known:
                self._watched.remove(name)
                notice(
                    f"{row.place}, column {name!r}: the model has not seen {x[name]!r}. "
                    "Any such value counts as none of its categories."
                )
