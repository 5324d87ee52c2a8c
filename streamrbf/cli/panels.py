"""Reading a long table of series, and their future, for `streamrbf forecast`."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamrbf.cli.tables.contents import Content, content_of
from streamrbf.cli.tables.names import TIME_NAME, listed, matches
from streamrbf.cli.tables.roles import settled
from streamrbf.cli.tables.schema import Column, Schema
from streamrbf.cli.tables.table import Table, open_table
from streamrbf.cli.tables.values import Spelling
from streamrbf.cli.terminal import notice

_ZONED = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]+(Z|[-+]\d\d:?\d*)")
_FEWEST_STEPS = 3  # that show which way a column goes

Roles = dict[str, list[Column]]  # for "target", "time", "clock" and "series": one column or none


def _content(table: Table, key: str) -> Content:
    return content_of(None, table.sampled(key), True, key in table.reader.typed)


def find_roles(table: Table, named: dict[str, str | None], model: Any) -> Roles:
    """Find the target, the times and the series. A resumed model keeps its own names for them."""
    keys = {role: table.find_all([name]) for role, name in named.items() if name}
    for role in "series", "time":
        taken = {key for found in keys.values() for key in found}
        keys.setdefault(role, [key for key in matches(role, table.header) if key not in taken])
    if not named["time"] and not any(
        _content(table, k) in (Content.DATE, Content.NUMBER) for k in keys["time"]
    ):
        keys["time"] = [
            k for k in table.header if k not in taken and _content(table, k) is Content.DATE
        ]
        if not (keys["time"] or model):
            keys["time"] = _numbered_times(table, taken, keys["series"])
        if not keys["time"]:
            notice("No column holds dates, so each row is one step. See --time.")
    keys["time"], keys["clock"] = _days_and_clocks(table, keys, model)
    for role, found in keys.items():
        if len(found) > 1 and role == "clock":
            raise ValueError(
                f"{listed(found)} could each be the time of day. Use --time DAY,CLOCK."
            )
        if len(found) > 1:
            raise ValueError(f"{listed(found)} could each be the {role}. Name one with --{role}.")
    if len({found[0] for found in keys.values() if found}) < sum(map(len, keys.values())):
        raise ValueError("--target, --time and --series must name different columns.")
    return {
        "target": [Column(key, key) for key in keys["target"]],
        "series": [
            Column(model.series if model else k, k, Content.CATEGORY) for k in keys["series"]
        ],
        "clock": [
            Column(model._schema.clock if model else key, key, _clock_content(table, key))
            for key in keys["clock"]
        ],
        "time": [
            Column(model._schema.time if model else key, key, _time_content(table, key))
            for key in keys["time"]
        ],
    }


def _days_and_clocks(
    table: Table, keys: dict[str, list[str]], model: Any
) -> tuple[list[str], list[str]]:
    """Split the columns of times into those of days and those of times of day."""
    times, taken = keys["time"], keys["target"] + keys["series"]
    contents = {key: _content(table, key) for key in table.header if key not in taken}
    if model:
        clock = [] if model._schema.clock is None else [table.find(model._schema.clock)]
        return [key for key in times if key not in clock], clock
    days = [key for key in times if contents.get(key) is Content.DATE]
    if len(times) == 2 and len(days) == 1:
        return days, [key for key in times if key not in days]
    if len(times) == 1 and contents.get(times[0]) is Content.TIME:
        if not (days := [key for key in contents if contents[key] is Content.DATE]):
            raise ValueError(f"{times[0]!r} holds times of day, but no column holds their dates.")
        return days, times
    if len(days) == 1 and _are_days_that_repeat(table, days[0], keys["series"]):
        hours = [key for key in matches("hour", contents) if contents[key] is Content.NUMBER]
        return days, [key for key in contents if contents[key] is Content.TIME] or hours
    return times, []


def _are_days_that_repeat(table: Table, key: str, series: list[str]) -> bool:
    """Whether dates have no time of day, unless the first rows show one a day in each series."""
    cells = [tuple(str(row.cells.get(name)) for name in (key, *series)) for row in table.sample]
    days = {day for day, *_ in cells}
    if any(
        re.search("[1-9]", clock) for day in days for clock in re.findall(r"\d+:[\d:]+", day)[:1]
    ):
        return False
    return len(set(cells)) < len(cells) or len(days) == 1


def _clock_content(table: Table, key: str) -> Content:
    """As a duration, 24:00 is the end of its day."""
    return Content.NUMBER if _content(table, key) is Content.NUMBER else Content.DURATION


def _numbered_times(table: Table, taken: set[str], series: list[str]) -> list[str]:
    """A column such as `year` that counts the steps. Rows may be newest first only if one does."""
    falling = []
    for key in table.header:
        if (
            key in taken
            or not TIME_NAME.fullmatch(key)
            or _content(table, key) is not Content.NUMBER
        ):
            continue
        steps = _steps_within(table, key, series)
        if len(steps) >= _FEWEST_STEPS and steps[0] and (steps == steps[0]).all():
            return [key]
        if (steps < 0).sum() > 2 * (steps > 0).sum() and len(steps) >= _FEWEST_STEPS:
            falling.append(key)
    if falling:
        raise ValueError(
            f"By {listed(falling)}, the rows of {table.source} are newest first. Put the oldest "
            "first, or name a column of times with --time."
        )
    return []


def _steps_within(table: Table, key: str, series: list[str]) -> np.ndarray:
    """How a column of numbers changes from each of the first rows to the next of its series."""
    values = defaultdict(list)
    for row in table.sample:
        with contextlib.suppress(ValueError):  # a bad cell is reported if the column is used
            value = table.reader.read(Content.NUMBER, row.cells.get(key))
            values[str([row.cells.get(name) for name in series])].append(value)
    steps = np.concatenate([[], *(np.diff(np.array(own, float)) for own in values.values())])
    return steps[~np.isnan(steps)]


def _time_content(table: Table, key: str) -> Content:
    """Times in a zone stay text for the model to read, or an hour would repeat each autumn."""
    if any(_ZONED.fullmatch(str(cell).strip()) for cell in table.sampled(key)[:1]):
        return Content.CATEGORY
    is_number = _content(table, key) is Content.NUMBER and not table.reader.spelling.date_formats
    return Content.NUMBER if is_number else Content.DATE


def offered_by(paths: Sequence[str], spelling: Spelling, keys: list[Column]) -> list[str]:
    """The columns of the future that hold values."""
    with open_table(paths, spelling, [column.key for column in keys]) as table:
        return [key for key in table.header if table.sampled(key)]


def find_regressors(table: Table, roles: Roles, offered: Sequence[str], model: Any) -> list[Column]:
    """The other columns that the future has too, and those that a resumed model needs."""
    needed = {table.find(name): name for name in (model.regressors if model else ())}
    taken = {column.key for columns in roles.values() for column in columns}
    others = [key for key in table.header if key not in taken]
    kinds = {key: _content(table, key) for key in others if key in needed or matches(key, offered)}
    if left_out := [key for key in others if key not in kinds]:
        notice(f"Left out, for want of their values in --future: {listed(left_out)}.")
    text = {each.name for each in model._schema.regressors if each.kind == "text"} if model else ()
    return [
        Column(needed.get(key, key), key, _regressor_content(kind, needed.get(key) in text))
        for key, kind in kinds.items()
    ]


def _regressor_content(kind: Content, was_text: bool) -> Content:
    if kind in (Content.NUMBER, Content.DATE) and not was_text:
        return kind
    return Content.CATEGORY


def collect(table: Table, columns: list[Column]) -> pa.Table:
    schema = settled(Schema(table.reader, columns, []), table)
    return schema.collect(table.parts)


def read_future(
    paths: Sequence[str], past: Table, keys: list[Column], regressors: list[Column]
) -> pa.Table:
    """It may lack the series or the times. Where it leaves doubt, it is spelled as the past was."""
    spelling = past.reader.spelling._replace(
        usual_decimal_mark=past.reader.numbers.mark,
        usual_date_formats=sorted(past.reader.dates.shown),
    )
    with open_table(paths, spelling, [column.key for column in keys]) as table:
        present = [column for column in keys if matches(column.key, table.header)] + regressors
        if not present:
            raise ValueError(f"{table.source} shares no column with {past.source}.")
        return collect(table, [column._replace(key=table.find(column.key)) for column in present])
