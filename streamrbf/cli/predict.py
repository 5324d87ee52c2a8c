"""`streamrbf predict`."""

from pathlib import Path
from typing import Any

import click
import pyarrow as pa

from streamrbf.cli import options
from streamrbf.cli.command import Command
from streamrbf.cli.matching import match_schema, open_for
from streamrbf.cli.models import load_trained, parts_of, takes_raw_rows
from streamrbf.cli.output import Output
from streamrbf.cli.paths import expand
from streamrbf.cli.predictors import IntervalOptions, Predictor
from streamrbf.cli.tables.contents import Content
from streamrbf.cli.tables.rows import Row
from streamrbf.cli.tables.values import Spelling
from streamrbf.cli.terminal import notice, working


@click.command(cls=Command)
@options.model_path
@options.data
@options.uncertainty
@options.defuse
@options.spelling
def predict(
    model_path: Path,
    data: tuple[str, ...],
    uncertainty: IntervalOptions,
    defuse: bool,
    spelling: Spelling,
) -> None:
    """Predict each row of DATA with a saved model.

    Writes CSV: the input's columns, then COL_pred for each target, and for classes COL_proba. DATA
    is files, a quoted pattern, or - for standard input.
    """
    model = load_trained(model_path)
    predictor = Predictor(model, model.targets, uncertainty)
    with (
        open_for(model, expand(data), spelling) as table,
        working("Predicting", beside_output=True),
    ):
        schema = match_schema(table, model)
        output = Output(table, schema, predictor.names, flush=False, defuse=defuse)
        # A default model keeps only hashes of its categories, and expects new ones.
        watched = [] if takes_raw_rows(model) else schema.names_of(Content.CATEGORY)
        for batch, values in schema.batches(table.parts):
            rows, added = list(batch), predictor.many(values).values()
            watched = [name for name in watched if not _has_unseen(model, name, values, rows)]
            for row, *cells in zip(rows, *(column.tolist() for column in added), strict=True):
                output.write(row, cells)


def _has_unseen(model: Any, name: Any, values: pa.Table, rows: list[Row]) -> bool:
    """Name the first value of a column that a model of one family did not learn."""
    from streamrbf.inputs.columns import category_of  # `--help` needs no Numba.

    known, column = set(parts_of(model)[1].features), values[str(name)]
    for value in column.drop_null().unique().to_pylist():
        if str(category_of(name, value)) not in known:
            notice(
                f"{rows[column.index(value).as_py()].place}, column {name!r}: the model has not "
                f"seen {value!r}. Any such value counts as none of its categories."
            )
            return True
    return False
