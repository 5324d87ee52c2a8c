"""`streamrbf predict`."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import click

from streamrbf.cli.command import Command
from streamrbf.cli.matching import match_schema
from streamrbf.cli.models import load_trained, parts_of, takes_raw_rows
from streamrbf.cli.options import (
    EXISTING_FILE,
    spelling_options,
    spread_options,
    spreadsheet_option,
)
from streamrbf.cli.output import Output
from streamrbf.cli.paths import expand
from streamrbf.cli.predictors import Predictor, Spread
from streamrbf.cli.tables.kinds import Kind
from streamrbf.cli.tables.rows import Row
from streamrbf.cli.tables.schema import Schema
from streamrbf.cli.tables.table import Spelling, open_table
from streamrbf.cli.terminal import counting, notice


@click.command(cls=Command)
@click.argument("model_path", metavar="MODEL", type=EXISTING_FILE)
@click.argument("data", nargs=-1, required=True)
@spread_options
@spreadsheet_option
@spelling_options
def predict(
    model_path: Path,
    data: tuple[str, ...],
    spread: Spread,
    spreadsheet_safe: bool,
    spelling: Spelling,
) -> None:
    """Predict each row of DATA with a saved model.

    Writes CSV: the input's columns, then COL_pred for each target, and for classes COL_proba. DATA
    is files, a quoted pattern, or - for standard input.
    """
    model = load_trained(model_path)
    paths = expand(data)
    predictor = Predictor(model, model.targets, spread, level=False)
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
        # A default model keeps only hashes of its categories, and expects new ones.
        self._watched = [] if takes_raw_rows(model) else schema.names_of(Kind.CATEGORY)
        self._known = set(parts_of(model)[1].features if self._watched else ())

    def point_out(self, row: Row, x: Mapping[Hashable, Any]) -> None:
        for name in list(self._watched):
            if x[name] and str(self._category_of(name, x[name])) not in self._known:
                self._watched.remove(name)
                notice(
                    f"{row.place}, column {name!r}: the model has not seen {x[name]!r}. "
                    "Any such value counts as none of its categories."
                )
