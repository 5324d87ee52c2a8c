"""The compiled step that predicts a row: it passes values from each part to the next."""

from __future__ import annotations

import math

from streamrbf.core import protocol, scaler
from streamrbf.core.protocol import Handle
from streamrbf.heads import history, softmax, spread, stacker
from streamrbf.heads.spread import ABOVE, BELOW, SHIFT, Spread
from streamrbf.heads.stacker import LAST_KNOWN, PREDICTION, VALUE
from streamrbf.learners.effects import keys
from streamrbf.learners.effects.keys import Keys, keys_at
from streamrbf.numerics.compile import lowering
from streamrbf.numerics.compile.jit import batch_entry_point, compiled, entry_point, inlined
from streamrbf.numerics.state import Array
from streamrbf.numerics.vector import clip, copy
from streamrbf.stream import waiting
from streamrbf.stream.parts import (
    AS_ASKED,
    DEVIATION,
    LEVEL,
    REMEMBER,
    Parts,
)

_HUGE = 1e150


@inlined
def learner_at(parts: Parts, index: int) -> Handle:
    return protocol.handle_at(parts.learners[index])


@inlined
def count_smooth(parts: Parts) -> int:
    return len(parts.stacker.blend.prior)


@inlined
def first_key_input(parts: Parts) -> int:
    return stacker.first_level_input(parts.stacker) + history.N_INPUTS


@inlined
def spread_of(parts: Parts, stage: int) -> Spread:
    return parts.levelled_spread if stage == PREDICTION else parts.plain_spread


@entry_point
def look_up_keys(parts: Parts, own: Keys) -> None:
    if keys.look_up(own, parts.row, parts.targets):
        parts.estimated = 0


@compiled
def _estimate(parts: Parts, first: int, stop: int) -> None:
    """Have these learners predict, and gather their estimates from row `first` on."""
    example, place = parts.example, first
    for index in range(first, stop):
        learner = learner_at(parts, index)
        protocol.predict(learner, example)
        for which in range(learner.n_estimates):
            estimate = learner.state.second_estimate if which else learner.state.estimate
            for target in range(len(example.y)):
                is_learned = parts.targets.live[target]
                parts.estimates[place, target] = (
                    estimate[target] if is_learned else parts.targets.mean[target]
                )
            place += 1


@compiled
def stack(parts: Parts, learning: bool) -> None:
    """Fill the stacker's answers for the row, unless they hold already."""
    example, said, n_smooth = parts.example, parts.stacker.said, count_smooth(parts)
    if parts.keys:
        lowering.call(parts.look_up_keys, parts, keys_at(parts.keys))
    features = keys_at(parts.keys).features if parts.keys else parts.row
    if not scaler.read(parts.features, features, learning, example.x) and parts.estimated:
        return
    _estimate(parts, 0, n_smooth)
    stacker.blend(parts.stacker, parts.estimates, parts.targets, example.base)
    if parts.last_stage >= VALUE:
        _estimate(parts, n_smooth, len(parts.learners))
        if parts.keys:
            last_rows = parts.estimates[len(parts.estimates) - keys.N_ESTIMATES :]
            keys.fill_estimates(keys_at(parts.keys), parts.targets, example.base, last_rows)
        stacker.correct(parts.stacker, parts.estimates[n_smooth:], parts.targets)
    if parts.last_stage >= PREDICTION:
        for target in range(len(said)):
            parts.values[target] = said[target, VALUE]
        first = stacker.first_level_input(parts.stacker)
        history.fill_inputs(parts.history, example, parts.values, said, first)
        for target in range(len(said) if parts.keys else 0):
            inputs = said[target, first_key_input(parts) :]
            keys.fill_inputs(
                keys_at(parts.keys), parts.targets, target, said[target, VALUE], inputs
            )
    if softmax.is_used(parts.softmax):
        softmax.read(parts.softmax, said)
        softmax.predict(parts.softmax, parts.softmax.levelled)
        copy(said[:, PREDICTION], parts.softmax.probabilities)
    elif parts.last_stage >= PREDICTION:
        stacker.add_level(parts.stacker, parts.targets)
    for target in range(len(said)):
        said[target, LAST_KNOWN] = parts.health.last_label[target]
    parts.estimated = 1


@compiled
def find_deviations(parts: Parts, n_learners: int) -> None:
    """Fill `deviation` with the smooth learners' own, kept positive and finite."""
    for index in range(n_learners):
        protocol.find_variance(learner_at(parts, index), parts.example)
    scale, n_smooth = parts.targets, count_smooth(parts)
    for target in range(len(parts.deviation)):
        deviation, size = 0.0, abs(scale.mean[target])
        for index in range(n_smooth):
            deviation += math.sqrt(learner_at(parts, index).state.variance[target]) / n_smooth
        if scale.count[target] < 2.0:
            deviation = max(1.0, size)
        elif not scale.live[target]:
            deviation = math.sqrt(scale.variance[target])
        if not math.isnan(deviation):
            deviation = clip(deviation, max(1e-13 * size, 1.0 / _HUGE), _HUGE)
        parts.deviation[target] = deviation


@compiled
def _predict_spread(parts: Parts, said: Array, target: int, stage: int) -> None:
    first = stacker.first_level_input(parts.stacker)
    spread.predict(spread_of(parts, stage), parts.example, target, said[target], first, stage)


@inlined
def has_own_sides(parts: Parts, target: int, stage: int, slot: int) -> bool:
    return slot >= 0 and stage == parts.last_stage and parts.waiting.sides[slot, target, BELOW] > 0


@compiled
def find_sides(parts: Parts, said: Array, target: int, stage: int, slot: int) -> None:
    """Fill a target's `sides`: those that the row in `slot` was given, or else the present ones."""
    own, sides, deviation = spread_of(parts, stage), parts.sides[target], parts.deviation[target]
    if not spread.is_ready(own, target):
        sides[SHIFT], sides[BELOW], sides[ABOVE] = 0.0, deviation, deviation
        return
    _predict_spread(parts, said, target, stage)
    copy(sides, own.sides)
    if has_own_sides(parts, target, stage, slot):
        spread.recall(own, target, parts.waiting.sides[slot, target], sides)
    spread.widen_if_novel(own, target, deviation, sides)


@inlined
def _remembers(parts: Parts, wanted: int) -> bool:
    return parts.late_labels > 0 and parts.rows > 0 and wanted & REMEMBER > 0 and wanted & LEVEL > 0


@inlined
def _remember(parts: Parts, features: Array) -> None:
    said, own = parts.stacker.said, spread_of(parts, parts.last_stage)
    slot = waiting.remember(parts.waiting, features, parts.ignored, parts.rows, said)
    parts.waiting.latest = slot
    for target in range(len(said)):
        if spread.is_ready(own, target):
            _predict_spread(parts, said, target, parts.last_stage)
            spread.keep(own, target, parts.waiting.sides[slot, target])


@entry_point
def predict_row(parts: Parts, wanted: int) -> float:
    """Fill `prediction` for `row`, and return its first entry.

    The result is NaN for an infinite feature, or if there is no room to remember the row.
    """
    features = parts.row[: len(parts.example.x)]
    for value in features:
        if math.isinf(value):
            return math.nan
    remembers = _remembers(parts, wanted)
    if remembers and waiting.needs_room(parts.waiting):
        return math.nan
    stack(parts, False)
    said, stage = parts.stacker.said, parts.last_stage if wanted & LEVEL else parts.plain_stage
    slot = waiting.find(parts.waiting, features, parts.ignored) if wanted & AS_ASKED else -1
    if slot >= 0:
        waiting.recall(parts.waiting, slot, said)
        said = parts.waiting.recalled
    for target in range(len(said)):
        parts.prediction[target] = said[target, stage]
    if softmax.is_used(parts.softmax) and stage != PREDICTION:
        softmax.predict(parts.softmax, parts.softmax.plain)
        copy(parts.prediction, parts.softmax.probabilities)
    if wanted & DEVIATION:
        find_deviations(parts, count_smooth(parts))
        for target in range(len(said)):
            find_sides(parts, said, target, stage, slot)
    if remembers:
        _remember(parts, features)
    return parts.prediction[0] if len(said) else 0.0


@batch_entry_point
def predict_rows(
    parts: Parts, x: Array, ignored: Array, wanted: int, means: Array, sides: Array
) -> None:
    """Fill `means` for checked rows, and `sides` if they are wanted."""
    for index in range(len(x)):
        copy(parts.row, x[index])
        parts.ignored = ignored[index]
        predict_row(parts, wanted)
        if _remembers(parts, wanted):
            waiting.count_copy(parts.waiting)
        copy(means[index], parts.prediction)
        for target in range(len(parts.sides) if wanted & DEVIATION else 0):
            copy(sides[index, target], parts.sides[target])
