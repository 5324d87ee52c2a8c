"""Opening a table that a new or resumed model is to learn row by row."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

from streamrbf.cli.matching import column_parameters, joining_kinds, recall_spelling, resume_schema
from streamrbf.cli.paths import is_pipe
from streamrbf.cli.signals import Shield, catching_signals
from streamrbf.cli.tables.cells import as_category
from streamrbf.cli.tables.contents import MOST_CATEGORIES, Content, content_of
from streamrbf.cli.tables.roles import Choice, choose_schema
from streamrbf.cli.tables.rows import Row, rows_of
from streamrbf.cli.tables.schema import Schema
from streamrbf.cli.tables.table import SAMPLE_ROWS, Table, open_table
from streamrbf.cli.tables.values import Spelling

FEWEST_ROWS_TO_RECHECK = 8


class Source(NamedTuple):
    model: Any
    table: Table
    schema: Schema
    rows: Iterator[Row]
    shield: Shield


@contextmanager
def open_source(
    paths: Sequence[str],
    spelling: Spelling,
    choice: Choice,
    build: Callable[[Sequence[Hashable], dict[str, Any]], Any],
    model: Any,
    targets: Sequence[Hashable] = (),
) -> Iterator[Source]:
    """Match a resumed `model` and its `targets`, or `build` one from its targets and columns."""
    wanted, live = choice.names_wanted(), is_pipe(paths[0])
    if model:
        spelling = recall_spelling(model, spelling)
        wanted += map(str, (*model.features, *targets))
    with catching_signals() as shield, open_table(paths, spelling, wanted, live=live) as table:
        rows = rows_of(table.parts)
        if model:
            schema = resume_schema(table, model, targets, choice)
        else:
            schema = choose_schema(table, choice)
            model = build(schema.target_names, column_parameters(table, schema, choice))
            schema.usable, named = joining_kinds(model), table.find_all(choice.categorical)
            guessed = [str(n) for n in schema.names_of(Content.CATEGORY) if n not in named]
            rows = _rechecking_text(rows, guessed, raw=choice.raw) if live else rows
        schema.announce()
        if not (schema.features or schema.undecided(table.header) or table.format == "json"):
            raise schema.no_features()
        yield Source(model, table, schema, rows, shield)


def _rechecking_text(rows: Iterator[Row], guessed: Sequence[str], *, raw: bool) -> Iterator[Row]:
    """Pass on a live table's rows, but stop if they show that its first row misled.

    One row cannot tell a category from an identifier, or from a mistyped number.
    """
    seen: list[Row] = []
    for row in islice(rows, SAMPLE_ROWS):
        seen += [] if row.fault else [row]
        if len(seen) >= FEWEST_ROWS_TO_RECHECK and len(seen).bit_count() == 1:  # as they double
            _check(guessed, seen, raw)
        yield row
    _check(guessed, seen, raw)
    yield from rows


def _check(guessed: Sequence[str], seen: Sequence[Row], raw: bool) -> None:
    for key in guessed:
        cells = [row.cells.get(key) for row in seen]
        if content_of(None, cells) is Content.NUMBER:
            raise ValueError(
                f"{seen[0].place}, column {key!r}: {cells[0]!r} is not a number, but most later "
                "cells are. Correct it, delete it if it is an extra line of the header, or name "
                "the column in --categorical."
            )
        if not raw and len(set(map(as_category, cells)) - {None}) > MOST_CATEGORIES:
            raise ValueError(
                f"Column {key!r} holds {Content.FREE_TEXT.value}. Start again with it in "
                "--ignore or --categorical, or with --model auto."
            )
