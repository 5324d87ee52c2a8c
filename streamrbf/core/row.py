"""What the encoder and the step agree on about a checked row."""

from __future__ import annotations

from typing import NamedTuple

HEAVIEST = 1e30  # the largest weight of a row


class Cell(NamedTuple):
    """What a cell of the checked row holds, and a number made from its name."""

    role: int
    salt: int
