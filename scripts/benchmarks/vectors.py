"""Whether the hot loops use vector instructions, and how near they come to a matrix product."""

import re
from collections import Counter
from functools import partial

import numpy as np

from benchmarks import report
from benchmarks.loops import Loop, hot_loops
from benchmarks.timing import fastest, using_threads
from benchmarks.workloads import points

MATRIX_SIZE = 1024
REPEATS = 5
_PACKED_FMA = re.compile(r"^\s*vfn?m(?:add|sub)\d+pd\s.*([yz]mm)\d+", re.MULTILINE)


def run(n_calls: int) -> None:
    with using_threads(1):
        matrix = points(MATRIX_SIZE, MATRIX_SIZE)
        # A copy, since NumPy takes a shortcut for some products of a matrix with itself.
        seconds, _ = fastest(partial(np.matmul, matrix, matrix.copy()), REPEATS)
        limit = 2 * MATRIX_SIZE**3 / seconds / 1e9
        report.table(
            f"Hot loops on one thread, beside a {MATRIX_SIZE:,}² dgemm at {limit:.3g} GFLOP/s. "
            "Packed FMA counts the x86 fused multiply-adds on wide registers in a loop's assembly.",
            ["loop", "packed FMA", "ns per call", "GFLOP/s", "share of dgemm"],
            (_measure(loop, n_calls, limit) for loop in hot_loops()),
        )


def packed_fma(assembly: str) -> str:
    counts = Counter(_PACKED_FMA.findall(assembly))
    return ", ".join(f"{n} on {register}" for register, n in sorted(counts.items())) or "none"


def _measure(loop: Loop, n_calls: int, limit: float) -> list[object]:
    loop.repeat(1, *loop.arguments)  # compiles
    (assembly,) = loop.repeat.inspect_asm().values()
    seconds, _ = fastest(partial(loop.repeat, n_calls, *loop.arguments), REPEATS)
    nanoseconds = 1e9 * seconds / n_calls
    speed = loop.operations / nanoseconds
    return [loop.name, packed_fma(assembly), nanoseconds, speed, f"{speed / limit:.0%}"]
