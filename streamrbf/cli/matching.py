"""What a model records of a table, and finding the same columns in another table."""

from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from streamrbf.cli.models import is_classifier, is_interpolator, takes_raw_rows
from streamrbf.cli.tables.contents import Content
from streamrbf.cli.tables.names import listed, matches
from streamrbf.cli.tables.roles import Choice, point_out_lookalikes, settled
from streamrbf.cli.tables.schema import Column, Schema
from streamrbf.cli.tables.table import Table, open_table
from streamrbf.cli.tables.values import ARROW_TYPES, Reader, Spelling


def remember_spelling(model: Any, reader: Reader) -> None:
    """Store with the model how its table was read."""
    given = reader.spelling
    model._notes["spelling"] = {
        "missing": list(given.missing),
        "usual_decimal_mark": given.decimal_mark or given.usual_decimal_mark,
        "usual_date_formats": sorted(reader.dates.shown or given.usual_date_formats),
    }


def recall_spelling(model: Any, spelling: Spelling) -> Spelling:
    """Add what the model has stored to what the user says now."""
    stored = model._notes.get("spelling", {})
    missing = dict.fromkeys([*stored.get("missing", ()), *spelling.missing])
    return spelling._replace(**{**stored, "missing": list(missing)})


def open_for(
    model: Any, paths: Sequence[str], spelling: Spelling, targets: Sequence[Hashable] = ()
) -> AbstractContextManager[Table]:
    wanted = [str(name) for name in (*model.features, *targets)]
    return open_table(paths, recall_spelling(model, spelling), wanted)


def column_parameters(table: Table, schema: Schema, choice: Choice) -> dict[str, Any]:
    """Return the parameters with which a model takes this table's rows as they are."""
    used = [*(column.key for column in schema.columns), *schema.undecided(table.header)]
    ignore = [key for key in dict.fromkeys([*table.header, *schema.left_out]) if key not in used]
    # A default model needs no list of its text, and finds more in it without one.
    named = table.find_all(choice.categorical)
    categorical = [n for n in schema.names_of(Content.CATEGORY) if n in named or not choice.raw]
    return {"categorical": tuple(categorical) or None, "ignore": tuple(ignore) or None}


def feature_kinds(model: Any) -> dict[Hashable, Content]:
    from streamrbf.inputs import columns, kinds, sparse  # `--help` needs no Numba.

    if is_interpolator(model):
        return dict.fromkeys(model.features, Content.NUMBER)
    read_as = {
        kinds.TEXT.noun: Content.CATEGORY,
        kinds.DATE.noun: Content.DATE,
        kinds.TIME.noun: Content.TIME,
        kinds.DURATION.noun: Content.DURATION,
        kinds.LABEL.noun: Content.CATEGORY,
        kinds.TAGS.noun: Content.TAGS,
        kinds.NUMBER.noun: Content.NUMBER,
    }
    cells = [cell for cell in model._encoder.features.as_given if cell != sparse.CELL]
    held = {columns.feature_of(cell): read_as[kinds.kind_of_cell(cell).noun] for cell in cells}
    return held | {name: Content.CATEGORY for name in model.categorical or () if name in held}


def match_schema(table: Table, model: Any, targets: Sequence[Hashable] = ()) -> Schema:
    """Find a trained model's features, and the given targets, among the table's columns."""
    needed = feature_kinds(model)
    if absent := [name for name in needed if not matches(name, table.header)]:
        raise ValueError(
            f"{table.source} lacks {listed(absent)}. The model needs {listed(needed)}; "
            f"the columns are {listed(table.header)}."
        )
    target_kind = Content.CLASS if is_classifier(model) else Content.NUMBER
    schema = Schema(
        table.reader,
        [Column(name, table.find(name), kind) for name, kind in needed.items()],
        [Column(name, table.find(name), target_kind) for name in targets],
        needs_every_feature=is_interpolator(model),
    )
    if len(needed) < len(model.features):
        _add_hashed_columns(schema, table, model)
    n_uses = Counter(column.key for column in schema.columns)
    if shared := [name for name, key, _ in schema.columns if n_uses[key] > 1]:
        raise ValueError(f"{table.source} has only one column for {listed(shared)}.")
    if takes_raw_rows(model):  # It keeps no list of its categories to check them against.
        point_out_lookalikes(schema, table)
    return settled(schema, table)


def _add_hashed_columns(schema: Schema, table: Table, model: Any) -> None:
    """A model that hashes numbers keeps no list of their names, so it is given them all."""
    schema.usable = [Content.NUMBER]
    unwanted = spellings(table, [*model.targets, *(model.ignore or ())])
    schema.decided = {*unwanted, *(column.key for column in schema.columns)}
    for key in schema.undecided(table.header):
        schema.decide(key, table.sampled(key))
    schema.left_out.clear()
    if not schema.names_of(Content.NUMBER):
        raise ValueError(f"{table.source} has no column of numbers, which the model needs.")


def resume_schema(table: Table, model: Any, targets: Sequence[Hashable], choice: Choice) -> Schema:
    """Match a model that goes on learning: columns that it has no values of yet join it."""
    schema = match_schema(table, model, targets)
    if is_interpolator(model):  # Its coordinates are fixed by its first point.
        return schema
    ignored, texts = spellings(table, model.ignore), spellings(table, model.categorical)
    unwanted, chosen = set(table.find_all(choice.ignore)), table.find_all(choice.columns)
    unwanted |= set(table.header if chosen else ()).difference(chosen, texts)
    changed = {column.key for column in schema.features} & unwanted
    changed |= set(table.find_all(choice.categorical)).difference(texts)
    if changed := changed | set(chosen).intersection(ignored):
        raise ValueError(f"A resumed model cannot change how it treats {listed(sorted(changed))}.")

    schema.usable, schema.chosen = joining_kinds(model), chosen
    schema.decided = unwanted.union(ignored, (column.key for column in schema.columns))
    schema.features += [
        Column(texts[k], k, Content.CATEGORY) for k in texts.keys() - schema.decided
    ]
    schema.decided |= {*texts, *(model.ignore or ())}
    for key in schema.undecided(table.header):
        schema.decide(key, table.sampled(key))
    return settled(schema, table)


def joining_kinds(model: Any) -> list[Content]:
    """What can join a model that has been built. A family must know its categories by then."""
    return list(ARROW_TYPES) if takes_raw_rows(model) else [Content.NUMBER]


def spellings(table: Table, names: Sequence[Hashable] | None) -> dict[str, Hashable]:
    """Return the model's own name for each column that these names match."""
    return {key: name for name in names or () for key in matches(name, table.header)}
