"""The bags of the rows in hand, and of the last rows learned, which merges and importances need."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrbf.core.bags import ENTRY, NO_BAGS, Bags, PackedBags
from streamrbf.core.calendar import CATEGORY
from streamrbf.core.dataset import Rows
from streamrbf.core.learner import Example
from streamrbf.numerics.state import Array

_ENTRY_BYTES = ENTRY.itemsize
_OVERHEAD = 180  # bytes, of each bag in Python
_SPARE_BYTES = 2**15


class BagStore:
    def __init__(self) -> None:
        self.budget = self.nbytes = 0
        self.kept: OrderedDict[int, bytes] = OrderedDict()  # the last to be learned is last
        self.held = NO_BAGS
        self._allocate(0, 0)

    def _allocate(self, n_bags: int, n_bytes: int) -> None:
        own = self.packed = PackedBags(bags=n_bags, bag_entries=n_bytes // _ENTRY_BYTES)
        self._keys, self._ends = own.keys.data, own.ends.data
        self._entries = own.entries.reshape(-1).view(np.uint8).data

    def hold(self, bags: Bags, example: Example) -> None:
        """Let compiled code find these, and no others."""
        if bags is self.held or bags == self.held:
            return
        keys = sorted(bags)
        entries = b"".join(map(bags.__getitem__, keys))
        if (
            len(keys) > len(self._keys)
            or not 0 <= len(self._entries) - len(entries) <= _SPARE_BYTES
        ):
            self._allocate(len(keys) + 16, len(entries) + min(len(entries), _SPARE_BYTES // 2))
            example.bags = self.packed
        end = 0
        for index, key in enumerate(keys):
            end += len(bags[key]) // _ENTRY_BYTES
            self._keys[index], self._ends[index] = key, end
        self._entries[: len(entries)] = entries
        self.held, self.packed.count = bags, len(keys)

    def keep(self, keys: Iterable[int]) -> None:
        """These of the bags in hand have been learned, in this order."""
        kept = self.kept
        for key in keys:
            if key in kept:
                kept.move_to_end(key)
            elif key in self.held:
                kept[key] = self.held[key]
                self.nbytes += len(kept[key]) + _OVERHEAD
                while self.nbytes > self.budget:
                    self.nbytes -= len(kept.popitem(last=False)[1]) + _OVERHEAD

    def keep_rows(self, rows: Rows, example: Example) -> None:
        if self.held:
            keys = _keys_of(rows.x[rows.w > 0], example)
            self.keep(filter(self.held.__contains__, keys.ravel().tolist()))

    def kept_for(self, tables: Iterable[Array], example: Example) -> Bags:
        """Those that are still kept, of these earlier rows of cells."""
        if not self.kept:
            return NO_BAGS
        keys = (key for cells in tables for key in _keys_of(cells, example).ravel().tolist())
        return {key: self.kept[key] for key in keys if key in self.kept}

    def knows(self, cells: Array, example: Example) -> NDArray[np.bool_]:
        """Which of these rows have all their bags kept."""
        keys = _keys_of(cells, example)
        is_kept = np.isin(keys, list(self.kept))
        return np.asarray(np.all(is_kept | (keys < 0) | ~is_kept.any(axis=0), axis=1))

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {
            "keys": np.array(list(self.kept), np.int64),
            "sizes": np.array([len(bag) // _ENTRY_BYTES for bag in self.kept.values()], np.int64),
            "entries": np.frombuffer(b"".join(self.kept.values()), "<i8").astype(np.int64),
        }

    def load_arrays(self, keys: Any, sizes: Any, entries: Any) -> None:
        if keys is None:  # an older format had no bags
            return
        is_sound = all(each.dtype == np.int64 and each.ndim == 1 for each in (keys, sizes, entries))
        if (
            not is_sound
            or len(keys) != len(sizes)
            or np.any(sizes < 0)
            or sizes.sum() != len(entries)
        ):
            raise ValueError("the last rows' words do not match their sizes")
        entries = entries.astype("<i8")
        if not np.isfinite(entries.view(ENTRY)["value"]).all():
            raise ValueError("the last rows' words hold values that are not finite")
        bags = np.split(entries, np.cumsum(sizes))
        self.kept = OrderedDict(zip(keys.tolist(), map(np.ndarray.tobytes, bags), strict=False))
        self.nbytes = entries.nbytes + _OVERHEAD * len(keys)


def _keys_of(cells: Array, example: Example) -> NDArray[np.int64]:
    """(rows, categories): under which a bag would be found; -1 for a missing value."""
    chosen = example.role == CATEGORY
    codes = cells[:, chosen]
    return np.where(
        np.isnan(codes), -1, np.nan_to_num(codes).astype(np.int64) ^ example.salt[chosen]
    )
