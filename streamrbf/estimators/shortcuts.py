"""The fast path from a usual dict to the compiled step, with everything looked up beforehand.

A shortcut serves one encoder, and one pipeline until that is next installed. It is given both with
each row, so that it keeps no pipeline alive, and returns `None` once it is outdated. Whatever else
it cannot do, it refuses as the step would, and leaves to the checked path.
"""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

from streamrbf.core.row import HEAVIEST
from streamrbf.inputs.columns import Columns, Record
from streamrbf.inputs.encoder import Encoder
from streamrbf.stream.pipeline import Pipeline
from streamrbf.stream.state import REFUSED

Ask = Callable[[Encoder, Pipeline, Record, int], float | None]
Teach = Callable[[Encoder, Pipeline, Record, Any, float], int | None]

_UNUSUAL = KeyError, TypeError, OverflowError, struct.error


def outdated(*arguments: Any) -> None:
    """Stands for a shortcut that is yet to be made."""


def for_asking(own_encoder: Encoder, own_pipeline: Pipeline) -> Ask:
    """One that does what `predict_step.predict_row` does."""
    own_row, predict_row, read = own_pipeline.row, own_pipeline.predict_row, own_encoder.usual_row
    write = functools.partial(own_encoder.features.write, own_row, 0)
    is_quick = own_encoder.is_quick and own_encoder.n_names > 0

    def ask(encoder: Encoder, pipeline: Pipeline, x: Record, wanted: int) -> float | None:
        if encoder is not own_encoder or pipeline.row is not own_row:
            return None
        if not is_quick or type(x) is not dict:  # other mappings may invent a value for a key
            return math.nan
        try:
            cells, bags = read(x)
            write(*cells)
        except _UNUSUAL:
            return math.nan
        if bags:
            pipeline.hold(bags)
        return predict_row(wanted)

    return ask


def for_teaching(
    own_encoder: Encoder,
    own_pipeline: Pipeline,
    read_labels: Callable[[Columns, Any], Sequence[float]],
) -> Teach:
    """One that does what `learn_step.learn_row` does."""
    if not own_pipeline.is_ready:
        return outdated
    own_row, learn_row, read = own_pipeline.row, own_pipeline.learn_row, own_encoder.usual_row
    write, targets = own_pipeline.write, own_encoder.targets
    is_quick, n_names = own_encoder.is_quick, own_encoder.n_names
    takes_any_names = own_encoder.hashes_numbers

    def teach(encoder: Encoder, pipeline: Pipeline, x: Record, y: Any, w: float) -> int | None:
        if encoder is not own_encoder or pipeline.row is not own_row:
            return None
        if not (is_quick and type(x) is dict and (len(x) == n_names or takes_any_names)):
            return REFUSED
        try:
            cells, bags = read(x)
            write(own_row, 0, *cells, *read_labels(targets, y), w)
        except _UNUSUAL:
            return REFUSED
        if not bags:
            return learn_row()
        pipeline.hold(bags)
        if (events := learn_row()) != REFUSED and w >= 1 / HEAVIEST:
            pipeline.bags.keep(bags)
        return events

    return teach
