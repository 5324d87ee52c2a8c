"""Checking what the first row of a pipe suggested against the rows that follow."""

from collections.abc import Iterator, Sequence
from itertools import islice

from streamrbf.cli.tables.cells import as_category
from streamrbf.cli.tables.kinds import MOST_CATEGORIES, Kind, kind_of
from streamrbf.cli.tables.rows import Row
from streamrbf.cli.tables.table import SAMPLE_ROWS

FEWEST_ROWS_TO_RECHECK = 8


def rechecking_text(rows: Iterator[Row], guessed: Sequence[str], *, raw: bool) -> Iterator[Row]:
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
        if kind_of(None, cells) is Kind.NUMBER:
            raise ValueError(
                f"{seen[0].place}, column {key!r}: {cells[0]!r} is not a number, but most later "
                "cells are. Correct it, delete it if it is an extra line of the header, or name "
                "the column in --categorical."
            )
        if not raw and len(set(map(as_category, cells)) - {None}) > MOST_CATEGORIES:
            raise ValueError(
                f"Column {key!r} holds {Kind.FREE_TEXT.value}. Start again with it in "
                "--ignore or --categorical, or with --model auto."
            )
