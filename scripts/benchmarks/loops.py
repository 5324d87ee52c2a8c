"""The library's hot loops, each ready to be repeated, with a count of its arithmetic.

Numba shows no assembly for code that came from its cache, so these wrappers are never cached.
"""

from typing import Any, NamedTuple

import numba

from benchmarks.workloads import points, surface
from streamrbf import NGnetRegressor, RBFRegressor
from streamrbf.learners.basis import functions, rls
from streamrbf.learners.basis.state import Basis
from streamrbf.learners.ngnet import gates
from streamrbf.learners.ngnet.state import Units
from streamrbf.numerics import vector
from streamrbf.numerics.lanes import WIDTH, load, store
from streamrbf.numerics.state import Array, State, array

N_FEATURES, N_UNITS, N_WEIGHTS = 8, 64, 128
EXP_OPERATIONS = 32  # in `vector.exp`: 14 fused multiply-adds and four single operations

uncached = numba.njit(error_model="numpy", _nrt=False)


class Loop(NamedTuple):
    """`repeat(n, *arguments)` runs it n times. A multiply-add counts as two operations."""

    name: str
    repeat: Any
    arguments: tuple[Any, ...]
    operations: int


class Workspace(State):
    """Arrays that are aligned and padded as a model's are."""

    upper: Array = array("weights", "weights", padded=True)
    diagonal: Array = array("weights", fill=1.0, padded=True)
    row: Array = array("weights", fill=0.1, padded=True)
    result: Array = array("weights", padded=True)


@uncached
def _gates(n: int, units: Units, x: Array) -> None:
    for _ in range(n):
        gates.evaluate_units(units, x)


@uncached
def _activate(n: int, basis: Basis, x: Array) -> None:
    for _ in range(n):
        functions.activate(basis, x)


@uncached
def _project(n: int, work: Workspace, size: int) -> float:
    total = 0.0  # returned, or the optimiser would drop the leverage
    for _ in range(n):
        total += rls.project(work.upper, work.diagonal, work.row, size, work.result)
    return total


@uncached
def _absorb(n: int, work: Workspace, size: int) -> None:
    for _ in range(n):
        rls.absorb(work.upper, work.diagonal, work.row, size, 1e-9, work.result)


@uncached
def _exp(n: int, work: Workspace, size: int) -> None:
    for _ in range(n):
        for start in range(0, size, WIDTH):
            store(work.result, start, vector.exp(load(work.row, start)))


def hot_loops() -> list[Loop]:
    d, n = N_FEATURES, N_WEIGHTS
    x, y = surface(20_000, d)
    units = NGnetRegressor(N_UNITS).fit(x, y, max_iter=1, n_init=1)._learner.state
    network = RBFRegressor(centers=points(n, d), width=1.0, ridge=1.0).fit(x[:500], y[:500])
    basis, work = network._learner.state.basis, (Workspace(weights=n), n)
    per_unit = d + d * (d + 1) + 2 * d + 2 + 2 * d  # offset, whitening, distance, gate, local model
    per_center = 3 * d + 1 + EXP_OPERATIONS
    return [
        Loop(f"gates, {units.count} units × {d}", _gates, (units, x[0]), units.count * per_unit),
        Loop(f"RLS project, {n} weights", _project, work, n * (n - 1) + 4 * n),
        Loop(f"RLS absorb, {n} weights", _absorb, work, 2 * n * (n - 1) + 10 * n),
        Loop(f"activation, {n} centres × {d}", _activate, (basis, x[0]), n * per_center + 2 * d**2),
        Loop(f"exp, {n} values", _exp, work, n * EXP_OPERATIONS),
    ]
