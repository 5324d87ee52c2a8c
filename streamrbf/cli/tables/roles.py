"""Deciding which columns are features, which are targets and which are left out."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from streamrbf.cli.tables.cells import as_category
from streamrbf.cli.tables.kinds import Kind, kind_of
from streamrbf.cli.tables.names import fold, listed, split_lists
from streamrbf.cli.tables.schema import ARROW_TYPES, Column, Schema
from streamrbf.cli.tables.table import Table
from streamrbf.cli.terminal import notice


class Choice(NamedTuple):
    """The columns that the user named."""

    targets: Sequence[str] = ()
    columns: Sequence[str] = ()
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    raw: bool = False  # the model takes dates and any text
    classify: bool = False

    def names_wanted(self) -> list[str]:
        return [*self.targets, *self.columns, *self.categorical]


def choose_schema(table: Table, choice: Choice, *, live: bool = False) -> Schema:
    """Give each column its part in a new model: as the user chose, or else as its cells suggest."""
    target_kind = Kind.CLASS if choice.classify else Kind.NUMBER
    targets = [Column(table.header[i], i, target_kind) for i in positions(table, choice.targets)]
    chosen, ignored = positions(table, choice.columns), positions(table, choice.ignore)
    texts = positions(table, choice.categorical)
    if both := [name for name, i, _ in targets if i in chosen + ignored + texts]:
        raise ValueError(f"{listed(both)} is a target, so no other option can name it.")

    schema = Schema([], targets, table.numbers, table.dates)
    ignored += [column.position for column in targets]
    for i, name in enumerate(table.header):
        if i in ignored or (chosen and i not in chosen + texts):
            continue
        cells = table.sampled(i)
        kind = Kind.CATEGORY if i in texts else kind_of(None if chosen else name, cells, choice.raw)
        if kind in (ARROW_TYPES if choice.raw else [Kind.NUMBER, Kind.CATEGORY]):
            schema.features.append(Column(name, i, kind))
        elif chosen:
            raise ValueError(
                f"Column {name!r} holds {kind.value}. Turn it into numbers, name it in "
                "--categorical or, for dates and text, use --model auto."
            )
        else:
            schema.left_out[name] = kind
        if kind is Kind.CATEGORY:
            schema.guessed_text += [] if i in texts else schema.features[-1:]
        elif kind is Kind.NUMBER and live and cells and as_category(cells[0]) is None:
            notice(f"{name!r} starts empty, so it is read as numbers. See --categorical.")
    point_out_lookalikes(schema, table)
    return settled(schema, table)


def point_out_lookalikes(schema: Schema, table: Table) -> None:
    for name, i, _ in (c for c in schema.features if c.kind is Kind.CATEGORY):
        first_spelling: dict[str, str] = {}
        for value in filter(None, map(as_category, table.sampled(i))):
            if (first := first_spelling.setdefault(fold(value).rstrip("."), value)) != value:
                notice(f"Column {name!r}: {first!r} and {value!r} count as different values.")
                break


def settled(schema: Schema, table: Table) -> Schema:
    """Let the sample show the decimal mark and the order of day and month."""
    numeric = [c.position for c in schema.columns if c.kind is Kind.NUMBER]
    schema.numbers.settle(row.cells[i] for row in table.sample for i in numeric)
    for i in (c.position for c in schema.features if c.kind is Kind.DATE):
        for text in filter(None, map(as_category, table.sampled(i))):
            with suppress(ValueError):
                schema.dates.read(text)
    return schema


def positions(table: Table, names: Sequence[str]) -> list[int]:
    return list(dict.fromkeys(map(table.position, split_lists(names, table.header))))
