"""How many series and regressors fit within `max_size`."""

import math
from typing import Any

from streamrbf.forecasting.engine import Engine
from streamrbf.forecasting.schema import REGRESSORS, label
from streamrbf.forecasting.timeline import Timeline

MAX_REGRESSORS = 200
_REGRESSORS_PER_MIB = 8  # of the correction's size


def capacity_for(
    engine: Engine, line: Timeline, names: list[Any], width: int, max_size: float
) -> int:
    """How many series to make room for, if these fit, with rows of this width."""
    new = [name for name in names if name not in line.ids]
    n_series, n_regressors = len(line.ids) + len(new), width - REGRESSORS
    if n_series <= engine.capacity and n_regressors == engine.panel.n_regressors:
        return engine.capacity
    size = engine.correction.max_size if engine.correction else 0
    if n_regressors > (most := min(MAX_REGRESSORS, int(_REGRESSORS_PER_MIB * size))):
        raise ValueError(
            f"there are {n_regressors} regressors, but there is room for {most}: use fewer"
            + ", or start again with a larger max_size" * (most < MAX_REGRESSORS)
        )
    fixed, each = engine.most_bytes(n_regressors)
    each += line.bytes_per_series(width)
    if n_series > (most := int((max_size * 2**20 - fixed) // each)):
        what = label(new[max(most - len(line.ids), 0)]) if new else "a new regressor"
        raise ValueError(
            f"{what} does not fit within max_size={max_size:g}: {n_series:,} series need "
            f"a max_size of at least {math.ceil((fixed + n_series * each) / 2**20)}"
        )
    # Grow by a sixteenth, so that neither copying nor spare room costs much.
    spare = engine.capacity // 16 if n_series > engine.capacity else 0
    return min(max(n_series, engine.capacity + spare), most)
