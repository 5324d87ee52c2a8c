"""Numeric rows for the batch algorithms, which never learn whether the rows are local or remote."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from streamrbf.core.bags import NO_BAGS, Bags
from streamrbf.numerics import threads
from streamrbf.numerics.state import Array, Indices

Summary = TypeVar("Summary")

_BLOCK_ROWS, _GATHERED_ROWS = 4096, 32_768


class Rows(NamedTuple):
    """Features (n, d), targets (n, D) and weights (n,). NaN is a missing value."""

    x: Array
    y: Array
    w: Array

    @property
    def size(self) -> int:
        return len(self.w)

    def take(self, index: Any) -> Rows:
        return Rows(self.x[index], self.y[index], self.w[index])

    def gather(self, index: Indices) -> Rows:
        """As `take`, on several threads."""
        taken = Rows(*(np.empty((len(index), *values.shape[1:])) for values in self))

        def gather_block(block: slice) -> None:
            for target, values in zip(taken, self, strict=True):
                target[block] = values[index[block]]

        threads.for_each(gather_block, threads.blocks(len(index), _GATHERED_ROWS))
        return taken

    def at_most(self, size: int, random: np.random.Generator) -> Rows:
        """A random choice of rows, in their original order."""
        if self.size <= size:
            return self
        return self.take(np.sort(random.choice(self.size, size, replace=False)))

    @staticmethod
    def join(parts: list[Rows]) -> Rows:
        return Rows(*map(np.concatenate, zip(*parts, strict=True)))


class Dataset:
    """Rows in memory. `streamrbf.distributed` has a subclass whose rows stay on a cluster."""

    def __init__(self, rows: Rows, n_rows: int | None = None, bags: Bags = NO_BAGS) -> None:
        self.at_hand = rows  # every row, or a uniform sample if they are elsewhere
        self.bags = bags  # of those
        self.n_rows = rows.size if n_rows is None else n_rows

    def map(self, change: Callable[[Rows], Rows]) -> Dataset:
        """The rows after `change`, which treats each row by itself and may drop some."""
        return Dataset(change(self.at_hand), bags=self.bags)

    def reduce(
        self, summarise: Callable[[Rows], Summary], combine: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        """Summarise each block of rows, and combine the summaries in an order that never varies."""
        rows = self.at_hand
        blocks = [rows.take(block) for block in threads.blocks(rows.size, _BLOCK_ROWS)]
        return functools.reduce(combine, threads.in_order(summarise, blocks or [rows]))

    def reduce_remote(
        self,
        summarise: Callable[..., Summary],
        combine: Callable[[Summary, Summary], Summary],
        with_bags: bool = False,
    ) -> Summary | None:
        """As `reduce`, for the rows that are not at hand, if any, and a whole partition at once.

        `with_bags`, `summarise` is also given the partition's bags.
        """
        return None
