"""Runs the predicting step over many rows, on as many threads as their order allows."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from streamrbf.core.head import DEVIATION, N_HORIZONS, N_SCALES, REMEMBER
from streamrbf.core.learner import Handle
from streamrbf.numerics import threads
from streamrbf.numerics.state import Array
from streamrbf.stream import predict_step
from streamrbf.stream.state import Stream

_FURTHEST = 2 ** (N_HORIZONS - 1)  # after so many questions, all have the last horizon
_LEAST_BLOCK, _MOST_BLOCK = 2048, 16_384  # rows that a thread predicts at a time


def predict(
    shared: Stream,
    learners: Sequence[Handle],
    read: Callable[[slice], Array],
    n_rows: int,
    n_remembered: int,
    wanted: int,
    marks: Array | None,
) -> tuple[Array, Array]:
    """See `Pipeline.predict_rows`. The stream has room for the last `n_remembered` questions."""
    means = np.empty((n_rows, len(shared.targets.mean)))
    scales = np.empty((n_rows if wanted & DEVIATION else 0, len(shared.targets.mean), N_SCALES + 1))
    hashes = np.broadcast_to(0.0, (n_rows, 2)) if marks is None else marks
    shared.pending.in_batch[:] = 0
    if wanted & REMEMBER and shared.late_labels and not shared.rows:
        shared.matcher.n_unseen = max(shared.matcher.n_unseen, n_rows)
    block, none = max(_LEAST_BLOCK, min(-(-n_rows // 16), _MOST_BLOCK)), np.empty((0, 0, 0))

    def borrow() -> Stream:
        stream = shared.borrow()
        stream.connect([learner.borrow() for learner in learners])
        return stream

    def pieces(start: int, stop: int) -> list[slice]:
        return [slice(first, min(first + block, stop)) for first in range(start, stop, block)]

    def answer(stream: Stream, wanted: int, piece: slice, x: Array, estimates: Array) -> None:
        own = hashes[piece].copy(), wanted, means[piece], scales[piece]
        predict_step.predict_rows(stream, x, estimates, *own)

    def predict_aside(piece: slice) -> None:
        answer(borrow(), wanted & ~REMEMBER, piece, read(piece), none)

    def estimate_aside(piece: slice) -> tuple[slice, Array, Array]:
        x = read(piece)
        estimates = np.empty((len(x), *shared.answer.estimates.shape))
        predict_step.estimate_rows(borrow(), x, estimates)
        return piece, x, estimates

    def predict_in_turn(own: list[slice]) -> None:
        """Other threads run the learners, unless the deviations need them here."""
        is_shared = len(own) > 1 and threads.get_threads() > 1 and not wanted & DEVIATION
        alone = ((piece, read(piece), none) for piece in own)
        for ready in threads.in_order(estimate_aside, own) if is_shared else alone:
            answer(shared, wanted, *ready)

    # Rows must take their turns while horizons grow, and if they are to be remembered.
    start, stop = min(_FURTHEST * (n_remembered > 0), n_rows), n_rows - n_remembered
    if stop - start <= block:  # a few are not worth a thread
        start = stop = 0
    predict_in_turn(pieces(0, start))
    threads.for_each(predict_aside, pieces(start, stop))
    predict_in_turn(pieces(stop, n_rows))
    return means, scales
