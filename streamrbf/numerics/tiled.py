"""Cholesky factorisation of a large matrix, tile by tile on several threads.

The tiles do not depend on the number of threads, so neither does the result. A threaded BLAS
promises no such thing.
"""

from __future__ import annotations

import functools

import numpy as np

from streamrbf.numerics import threads
from streamrbf.numerics.fortran import blas, lapack
from streamrbf.numerics.state import Array

_TILE = 256


def cholesky(matrix: Array) -> bool:
    """Overwrite the upper triangle of a C-ordered matrix with R, where RᵀR = matrix.

    Returns whether the matrix was positive definite. BLAS sees the transpose: a lower triangle.
    """
    n, status = len(matrix), np.zeros(1, np.intc)
    tiles = threads.blocks(n, _TILE)
    for index, pivot in enumerate(tiles):
        size, panel = pivot.stop - pivot.start, matrix[pivot]
        lapack("dpotrf", b"L", size, panel[:, pivot], n, status)
        if status[0]:
            return False
        later = tiles[index + 1 :]
        threads.for_each(functools.partial(_solve_tile, panel, pivot), later)
        threads.for_each(functools.partial(_update_rows, matrix, panel), later)
    return True


def _solve_tile(panel: Array, pivot: slice, tile: slice) -> None:
    """Finish one tile of the rows of R that the pivot tile heads."""
    (size, n), width = panel.shape, tile.stop - tile.start
    blas("dtrsm", b"R", b"L", b"T", b"N", width, size, 1.0, panel[:, pivot], n, panel[:, tile], n)


def _update_rows(matrix: Array, panel: Array, tile: slice) -> None:
    """Take the finished rows' share out of a later band of rows, from the diagonal on."""
    (size, n), height = panel.shape, tile.stop - tile.start
    own, rest = panel[:, tile], slice(tile.stop, n)
    blas("dsyrk", b"L", b"N", height, size, -1.0, own, n, 1.0, matrix[tile, tile], n)
    if tile.stop < n:
        product = (n - tile.stop, height, size, -1.0, panel[:, rest], n, own, n)
        blas("dgemm", b"N", b"T", *product, 1.0, matrix[tile, rest], n)


def subtract_product(rows: Array, left: Array, right: Array) -> None:
    """rows −= left @ right, in place, for C-ordered arrays."""
    (height, n), depth = rows.shape, len(right)
    if depth:
        blas("dgemm", b"N", b"N", n, height, depth, -1.0, right, n, left, depth, 1.0, rows, n)
