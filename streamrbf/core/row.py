"""What the encoder and the step agree on about a checked row."""

from __future__ import annotations

from typing import NamedTuple

HEAVIEST = 1e30  # the largest weight of a row


class Cell(NamedTuple):
    """What the keys need to know of a cell of the checked row."""

    role: int
    salt: int
