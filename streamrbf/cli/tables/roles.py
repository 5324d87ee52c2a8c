"""Deciding which columns are features, which are targets and which are left out."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from streamrbf.cli.tables.cells import as_category
from streamrbf.cli.tables.kinds import Kind, kind_of
from streamrbf.cli.tables.names import fold, listed, matches, split_lists
from streamrbf.cli.tables.schema import Column, Schema
from streamrbf.cli.tables.table import Table
from streamrbf.cli.terminal import notice


@dataclass(frozen=True)
class Choice:
    """The columns that the user named."""

    targets: Sequence[str] = ()
    columns: Sequence[str] = ()
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()

    def names_wanted(self) -> list[str]:
        return [*self.targets, *self.columns, *self.categorical]


def choose_schema(table: Table, choice: Choice, *, live: bool = False) -> Schema:
    """Give each column its part in a new model: as the user chose, or else as its cells suggest."""
    targets = [Column(table.header[i], i) for i in _positions(table, choice.targets)]
    chosen, ignored = _positions(table, choice.columns), _positions(table, choice.ignore)
    texts = _positions(table, choice.categorical)
    if both := [name for name, i, _ in targets if i in chosen + ignored + texts]:
        raise ValueError(f"{listed(both)} is a target, so no other option can name it.")

    schema = Schema([], targets, table.numbers)
    ignored += [column.position for column in targets]
    for i, name in enumerate(table.header):
        if i in ignored or (chosen and i not in chosen + texts):
            continue
        kind = Kind.CATEGORY if i in texts else sampled_kind(table, i, by_name=not chosen)
        cells = [row.cells[i] for row in table.sample]
        if kind is Kind.NUMBER:
            schema.features.append(Column(name, i))
            if live and cells and as_category(cells[0]) is None:
                notice(f"{name!r} starts empty, so it is read as numbers. See --categorical.")
        elif kind is Kind.CATEGORY:
            schema.features.append(Column(name, i, kind))
            schema.guessed_text += [] if i in texts else schema.features[-1:]
            _point_out_lookalikes(name, cells)
        elif chosen:
            raise ValueError(
                f"Column {name!r} holds {kind.value}. Turn it into numbers, or name it in "
                "--categorical to give each of its values an indicator."
            )
        else:
            schema.left_out[name] = kind
    return _settled(schema, table)


def _point_out_lookalikes(name: str, cells: list[object]) -> None:
    first_spelling: dict[str, str] = {}
    for value in filter(None, map(as_category, cells)):
        first = first_spelling.setdefault(fold(value).rstrip("."), value)
        if first != value:
            notice(f"Column {name!r}: {first!r} and {value!r} count as different values.")
            return


def match_schema(table: Table, model: Any, targets: Sequence[Hashable] = ()) -> Schema:
    """Find a trained model's features, and the given targets, among the table's columns."""
    if absent := [name for name in model.features if not matches(name, table.header)]:
        raise ValueError(
            f"{table.source} lacks {listed(absent)}. The model needs {listed(model.features)}; "
            f"the columns are {listed(table.header)}."
        )
    kinds = dict.fromkeys(model.categorical or (), Kind.CATEGORY)
    features = [Column(n, table.position(n), kinds.get(n, Kind.NUMBER)) for n in model.features]
    schema = Schema(features, [Column(t, table.position(t)) for t in targets], table.numbers)
    n_uses = Counter(column.position for column in schema.columns)
    if shared := [name for name, i, _ in schema.columns if n_uses[i] > 1]:
        raise ValueError(f"{table.source} has only one column for {listed(shared)}.")
    return _settled(schema, table)


def resume_schema(table: Table, model: Any, targets: Sequence[Hashable], choice: Choice) -> Schema:
    """Match a model that goes on learning: columns that it has no values of yet join it."""
    schema = match_schema(table, model, targets)
    taken = {column.position for column in schema.columns}
    taken.update(_spellings(table, model.ignore))
    texts = _spellings(table, model.categorical)
    unwanted = set(_positions(table, choice.ignore))
    if chosen := _positions(table, choice.columns):
        unwanted |= set(range(len(table.header))).difference(chosen, texts)
    changed = {column.position for column in schema.features} & unwanted
    changed |= set(_positions(table, choice.categorical)).difference(texts)
    changed |= set(chosen).intersection(_spellings(table, model.ignore))
    if changed:
        names = listed(table.header[i] for i in sorted(changed))
        raise ValueError(f"A resumed model cannot change how it treats {names}.")

    for i, name in enumerate(table.header):
        if i in taken or i in unwanted:
            continue
        if i in texts:
            schema.features.append(Column(texts[i], i, Kind.CATEGORY))
        elif (kind := sampled_kind(table, i)) is Kind.NUMBER:
            schema.features.append(Column(name, i))
        else:
            schema.left_out[name] = kind
    return schema


def column_parameters(table: Table, schema: Schema) -> Mapping[str, tuple[Hashable, ...] | None]:
    """Return the parameters with which a model takes this table's rows as they are."""
    used = {column.position for column in schema.columns}
    ignore = dict.fromkeys(name for i, name in enumerate(table.header) if i not in used)
    return {"categorical": tuple(schema.categories) or None, "ignore": tuple(ignore) or None}


def sampled_kind(table: Table, i: int, *, by_name: bool = True) -> Kind:
    return kind_of(table.header[i] if by_name else None, [row.cells[i] for row in table.sample])


def _settled(schema: Schema, table: Table) -> Schema:
    numeric = [c.position for c in schema.columns if c.kind is Kind.NUMBER]
    schema.numbers.settle(row.cells[i] for row in table.sample for i in numeric)
    return schema


def _positions(table: Table, names: Sequence[str]) -> list[int]:
    return list(dict.fromkeys(map(table.position, split_lists(names, table.header))))


def _spellings(table: Table, names: Sequence[Hashable] | None) -> dict[int, Hashable]:
    return {i: name for name in names or () for i in matches(name, table.header)}
