"""Threads for batch work.

Work is cut into pieces that do not depend on the number of threads, and BLAS is held to one thread
inside each piece, so every thread count gives the same bits. Pools last one call: one that
outlived a fork would hang the child.
"""

from __future__ import annotations

import contextlib
import functools
import numbers
import operator
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_chosen_count: int | None = None
_this_thread = threading.local()


def set_threads(count: int | None) -> None:
    """Set the number of threads that batch methods use; `None` means one for each usable core."""
    global _chosen_count
    is_whole = isinstance(count, numbers.Integral) and not isinstance(count, bool)
    if count is not None and not (is_whole and count >= 1):
        raise ValueError(f"count must be None or an integer ≥ 1, not {count!r:.80}")
    _chosen_count = None if count is None else int(count)


def get_threads() -> int:
    """The number of threads that batch methods use."""
    if _chosen_count is not None:
        return _chosen_count
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # joblib and Dask share out the cores among their workers by these.
    limits = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"))
    return min([cores or 1, *(int(n) for n in limits if n.isdecimal() and int(n))])


def blocks(n_rows: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def _join_pool() -> None:
    _this_thread.is_in_pool = True


def _is_busy_aside() -> bool:
    return hasattr(_this_thread, "aside") and not _this_thread.aside.done()


def in_order(work: Callable[[Piece], Result], pieces: Sequence[Piece]) -> Iterator[Result]:
    """Yield `work(piece)` for each piece, working only a few pieces ahead to bound memory."""
    count = min(get_threads(), len(pieces))
    if count <= 1 or hasattr(_this_thread, "is_in_pool"):  # pools within pools would be too many
        yield from map(work, pieces)
        return
    if serial_blas.is_held_here:
        work = serial_blas(work)
    with ThreadPoolExecutor(count, initializer=_join_pool) as pool:
        ahead: deque[Future[Result]] = deque()
        for piece in pieces:
            ahead.append(pool.submit(work, piece))
            while len(ahead) >= (max(count - 1, 1) if _is_busy_aside() else 4 * count):
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def for_each(work: Callable[[Piece], object], pieces: Sequence[Piece]) -> None:
    deque(in_order(work, pieces), maxlen=0)


def side_by_side(first: Callable[[], Piece], second: Callable[[], Result]) -> tuple[Piece, Result]:
    results: list[Any] = list(in_order(operator.call, [first, second]))
    return results[0], results[1]


def with_one_aside(main: Callable[[], Piece], aside: Callable[[], Result]) -> tuple[Piece, Result]:
    """`aside` has a thread to itself. Until it ends, `main` has only the others to use."""
    if get_threads() <= 1:
        return main(), aside()
    with ThreadPoolExecutor(1, initializer=_join_pool) as pool:
        future = _this_thread.aside = pool.submit(serial_blas(aside))
        try:
            return main(), future.result()
        finally:
            del _this_thread.aside


@functools.cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own, which must be loaded to be seen)
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers


def _set_blas_threads(blas: Any, count: int) -> None:
    # Recent threadpoolctl lets only the first thread that asks change OpenBLAS, and silently
    # ignores the rest. Here the thread that restores need not be the one that limited.
    getattr(blas, "_real_set_num_threads", blas.set_num_threads)(count)


class _SerialBlas(contextlib.ContextDecorator):
    """Holds BLAS to one thread in each thread that is inside.

    OpenBLAS has one limit for the process, which the last thread to leave restores. Builds on
    OpenMP or MKL have one for each thread, which shows when a later thread finds it not yet set.
    """

    def __init__(self) -> None:
        self._limited_per_thread: set[Any] = set()
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._found: dict[int, list[dict[Any, int]]] = {}  # by thread, at each of its entries

    @property
    def is_held_here(self) -> bool:
        return threading.get_ident() in self._found

    def __enter__(self) -> None:
        with self._lock:
            counts = {blas: blas.get_num_threads() for blas in _blas_libraries()}
            unlimited = [blas for blas, count in counts.items() if count != 1]
            if self._found:
                self._limited_per_thread.update(unlimited)
            else:
                self._first_found = counts
            self._found.setdefault(threading.get_ident(), []).append(counts)
            for blas in unlimited:
                _set_blas_threads(blas, 1)

    def __exit__(self, *error: object) -> None:
        with self._lock:
            entries = self._found[threading.get_ident()]
            counts = entries.pop()
            if not entries:
                del self._found[threading.get_ident()]
            for blas, count in counts.items():
                if blas in self._limited_per_thread:
                    _set_blas_threads(blas, count)
                elif not self._found:
                    _set_blas_threads(blas, self._first_found[blas])


serial_blas = _SerialBlas()
