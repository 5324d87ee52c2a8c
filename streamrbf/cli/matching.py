"""What a model records of a table's columns, and finding those columns in another table."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from streamrbf.cli.models import is_classifier, takes_raw_rows
from streamrbf.cli.tables.kinds import Kind, kind_of
from streamrbf.cli.tables.names import listed, matches
from streamrbf.cli.tables.roles import Choice, point_out_lookalikes, positions, settled
from streamrbf.cli.tables.schema import ARROW_TYPES, Column, Schema
from streamrbf.cli.tables.table import Table


def column_parameters(table: Table, schema: Schema) -> Mapping[str, tuple[Hashable, ...] | None]:
    """Return the parameters with which a model takes this table's rows as they are."""
    used = {column.position for column in schema.columns}
    ignore = dict.fromkeys(name for i, name in enumerate(table.header) if i not in used)
    categorical = schema.names_of(Kind.CATEGORY)
    return {"categorical": tuple(categorical) or None, "ignore": tuple(ignore) or None}


def feature_kinds(model: Any) -> dict[Hashable, Kind]:
    from streamrbf.inputs import columns, kinds  # `--help` needs no Numba.

    read_as = {
        kinds.TEXT.noun: Kind.CATEGORY,
        kinds.DATE.noun: Kind.DATE,
        kinds.TIME.noun: Kind.TIME,
        kinds.DURATION.noun: Kind.DURATION,
        kinds.LABEL.noun: Kind.CATEGORY,
        kinds.NUMBER.noun: Kind.NUMBER,
    }
    cells = model._encoder.features.as_given
    held = {columns.feature_of(cell): read_as[kinds.kind_of_cell(cell).noun] for cell in cells}
    return held | {name: Kind.CATEGORY for name in model.categorical or () if name in held}


def match_schema(table: Table, model: Any, targets: Sequence[Hashable] = ()) -> Schema:
    """Find a trained model's features, and the given targets, among the table's columns."""
    if absent := [name for name in model.features if not matches(name, table.header)]:
        raise ValueError(
            f"{table.source} lacks {listed(absent)}. The model needs {listed(model.features)}; "
            f"the columns are {listed(table.header)}."
        )
    target_kind = Kind.CLASS if is_classifier(model) else Kind.NUMBER
    schema = Schema(
        [Column(name, table.position(name), kind) for name, kind in feature_kinds(model).items()],
        [Column(name, table.position(name), target_kind) for name in targets],
        table.numbers,
        table.dates,
    )
    n_uses = Counter(column.position for column in schema.columns)
    if shared := [name for name, i, _ in schema.columns if n_uses[i] > 1]:
        raise ValueError(f"{table.source} has only one column for {listed(shared)}.")
    if takes_raw_rows(model):  # It keeps no list of its categories to check them against.
        point_out_lookalikes(schema, table)
    return settled(schema, table)


def resume_schema(table: Table, model: Any, targets: Sequence[Hashable], choice: Choice) -> Schema:
    """Match a model that goes on learning: columns that it has no values of yet join it."""
    schema = match_schema(table, model, targets)
    ignored, texts = spellings(table, model.ignore), spellings(table, model.categorical)
    unwanted = set(positions(table, choice.ignore))
    if chosen := positions(table, choice.columns):
        unwanted |= set(range(len(table.header))).difference(chosen, texts)
    changed = {column.position for column in schema.features} & unwanted
    changed |= set(positions(table, choice.categorical)).difference(texts)
    changed |= set(chosen).intersection(ignored)
    if changed:
        names = listed(table.header[i] for i in sorted(changed))
        raise ValueError(f"A resumed model cannot change how it treats {names}.")

    passed_over = unwanted.union(ignored, (column.position for column in schema.columns))
    raw = takes_raw_rows(model)
    usable = ARROW_TYPES if raw else [Kind.NUMBER]
    for i, name in enumerate(table.header):
        if i in passed_over:
            continue
        if i in texts:
            schema.features.append(Column(texts[i], i, Kind.CATEGORY))
        elif (kind := kind_of(name, table.sampled(i), raw)) in usable:
            schema.features.append(Column(name, i, kind))
        else:
            schema.left_out[name] = kind
    return settled(schema, table)


def spellings(table: Table, names: Sequence[Hashable] | None) -> dict[int, Hashable]:
    """Return the model's own name for each position that these names match."""
    return {i: name for name in names or () for i in matches(name, table.header)}
