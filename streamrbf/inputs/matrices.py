"""Sparse columns of a batch: a SciPy matrix, or those that pandas keeps sparse."""

from __future__ import annotations

import sys
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from streamrbf.inputs import limits, sparse
from streamrbf.inputs.columns import Name, is_pandas, not_numeric
from streamrbf.numerics.state import Array


def is_scipy(data: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data)


class Matrix:
    """Without `names`, its columns are named 0, 1, … and cost nothing, however many."""

    def __init__(self, data: Any, names: Sequence[Name] | None = None) -> None:
        if data.dtype.kind not in "biuf":
            raise not_numeric("feature", "X", f"values of type {data.dtype}")
        self.values = data.tocsr().astype(float)
        self.values.sum_duplicates()
        if (infinite := np.flatnonzero(np.isinf(self.values.data))).size:
            row = self.values.indptr.searchsorted(infinite[0], "right") - 1
            raise ValueError(f"a feature is infinite in row {row} of the batch")
        self.names: Sequence[Name] = range(data.shape[1]) if names is None else names
        used, places = np.unique(self.values.indices, return_inverse=True)
        self._hashes = sparse.hashes_of(map(self.names.__getitem__, used.tolist()))[places]

    def is_among(self, known: Collection[Name]) -> bool:
        return len(self.names) <= len(known) and set(self.names) <= set(known)

    def row(self, row: int) -> tuple[Any, Array]:
        """The hashes of its entries' names, and their values."""
        own = slice(*self.values.indptr[row : row + 2])
        return self._hashes[own], self.values.data[own]

    def named_row(self, row: int) -> dict[Name, float]:
        own = slice(*self.values.indptr[row : row + 2])
        names = map(self.names.__getitem__, self.values.indices[own].tolist())
        return dict(zip(names, self.values.data[own].tolist(), strict=True))

    def columns(self, wanted: Sequence[Name], zero: float) -> dict[Name, Array]:
        """Those that it has of these, with `zero` for zero."""
        is_unnamed = isinstance(self.names, range)  # a range would be searched for text
        names = [n for n in wanted if (type(n) is int or not is_unnamed) and n in self.names]
        dense = self.values[:, list(map(self.names.index, names))].toarray() if names else []
        return dict(zip(names, np.where(dense, dense, zero).T, strict=True))


def in_frame(frame: Any) -> Matrix | None:
    """A pandas frame's sparse columns, if they are many. Those of a one-hot encoder may be more."""
    if not is_pandas(frame, "DataFrame") or frame.shape[1] <= sparse.FEW_NUMBERS:
        return None
    types = {
        name: kind.subtype
        for name, kind in frame.dtypes.items()
        if is_pandas(kind, "SparseDtype")
        and kind.subtype.kind in "biuf"
        and not abs(float(kind.fill_value)) > 0
    }
    is_one_hot = all(kind.itemsize == 1 for kind in types.values())
    if len(types) <= (limits.MAX_FEATURES if is_one_hot else sparse.FEW_NUMBERS):
        return None
    from scipy.sparse import csc_matrix  # slow to import

    columns = [frame[name].array for name in types]
    starts = np.cumsum([0, *(column.npoints for column in columns)])
    rows = np.concatenate([column.sp_index.to_int_index().indices for column in columns])
    values = np.concatenate([column.sp_values for column in columns])
    return Matrix(csc_matrix((values, rows, starts), (len(frame), len(types))), list(types))
