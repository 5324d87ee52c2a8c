"""Deciding which columns are features, which are targets and which are left out."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from streamrbf.cli.tables.cells import as_category
from streamrbf.cli.tables.contents import Content, content_of
from streamrbf.cli.tables.names import fold, listed
from streamrbf.cli.tables.schema import Column, Schema
from streamrbf.cli.tables.table import Table
from streamrbf.cli.tables.values import ARROW_TYPES
from streamrbf.cli.terminal import notice


class Choice(NamedTuple):
    """The columns that the user named."""

    targets: Sequence[str] = ()
    columns: Sequence[str] = ()
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    raw: bool = False  # the model takes dates and any text
    classify: bool = False
    coordinates: bool = False  # the model takes only numbers, and none may be missing

    def names_wanted(self) -> list[str]:
        return [*self.targets, *self.columns, *self.categorical, *self.ignore]


def choose_schema(table: Table, choice: Choice) -> Schema:
    """Give each column its part in a new model: as the user chose, or else as its cells suggest."""
    targets, chosen, ignored, texts = map(table.find_all, choice[:4])
    if both := [key for key in targets if key in chosen + ignored + texts]:
        raise ValueError(f"{listed(both)} is a target, so no other option can name it.")
    kind = Content.CLASS if choice.classify else Content.NUMBER
    usable = list(ARROW_TYPES) if choice.raw else [Content.NUMBER, Content.CATEGORY]
    usable = [Content.NUMBER] if choice.coordinates else usable
    labels = [Column(key, key, kind) for key in targets]
    schema = Schema(table.reader, [], labels, usable, chosen, {*targets, *ignored, *texts})
    schema.needs_every_feature = choice.coordinates
    if kind is Content.NUMBER and len(table.sample) == 1:  # A line of units must not decide alone.
        is_text = any(content_of(None, table.sampled(key)) is Content.CATEGORY for key in targets)
        table.sample = [] if is_text else table.sample
    for key in table.header:
        if key in texts and key not in ignored:
            schema.features.append(Column(key, key, Content.CATEGORY))
        elif schema.undecided([key]):
            schema.decide(key, table.sampled(key))
    point_out_lookalikes(schema, table)
    return settled(schema, table)


def point_out_lookalikes(schema: Schema, table: Table) -> None:
    for name, key, _ in (c for c in schema.features if c.kind is Content.CATEGORY):
        first_spelling: dict[str, str] = {}
        for value in filter(None, map(as_category, dict.fromkeys(map(str, table.sampled(key))))):
            if (first := first_spelling.setdefault(fold(value).rstrip("."), value)) != value:
                notice(f"Column {name!r}: {first!r} and {value!r} count as different values.")
                break


def settled(schema: Schema, table: Table) -> Schema:
    """Let the sample show the decimal mark, the order of day and month, and what classes are."""
    numeric = [key for _, key, kind in schema.columns if kind is Content.NUMBER]
    table.reader.numbers.settle(cell for key in numeric for cell in table.sampled(key))
    for _, key, kind in (c for c in schema.columns if c.kind in (Content.DATE, Content.CLASS)):
        for cell in table.sampled(key):
            with suppress(ValueError):
                table.reader.read(kind, cell)
        if kind is Content.CLASS and "NA" in table.sampled(key) and table.reader.read(kind, "NA"):
            notice(f"Column {key!r}: NA counts as a class. If it means no label, add --missing NA.")
    return schema
