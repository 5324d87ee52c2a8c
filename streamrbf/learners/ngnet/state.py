"""The state of an NGnet: each unit's statistics, and the parameters last solved from them."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from streamrbf.core.learner import LearnerState
from streamrbf.learners.ngnet.linear import Linear
from streamrbf.learners.ngnet.runs import Runs
from streamrbf.learners.ngnet.screening import Screening
from streamrbf.numerics.lanes import WIDTH
from streamrbf.numerics.state import Array, State, array, derived, part, real, scratch, whole

UNSOLVED = 1e100  # as a unit's `unsolved`, it forces an M step


class Moments(State):
    """EM's sufficient statistics, as weighted means and covariances, which never cancel."""

    weight: Array = array("units")
    mean_x: Array = array("units", "inputs")
    mean_y: Array = array("units", "targets")
    cov_xx: Array = array("units", "inputs", "inputs", padded=True)
    cov_yx: Array = array("units", "targets", "inputs", padded=True)
    var_y: Array = array("units", "targets")
    step_x: Array = scratch("inputs", padded=True)


class Units(LearnerState):
    """The units work on their inputs: every feature of a narrow stream, and some of a wide one."""

    columns: NDArray[np.int64] = array("inputs", dtype=np.int64)  # the feature that each input is
    linear: Linear = part(Linear)
    screening: Screening = part(Screening)

    limit: int = whole(1)
    count: int = whole(at_most="units")
    moments: Moments = part(Moments)

    # The parameters, in the data's units.
    center: Array = array("units", "inputs")
    # Lower triangular: Σ⁻¹ = AᵀA.
    whitener: Array = array("units", "inputs", "inputs", padded=True)
    log_height: Array = array("units")  # ln |Σ|^−½
    intercept: Array = array("units", "targets")  # the local model's value at the centre
    slopes: Array = array("units", "targets", "inputs")
    noise: Array = array("units", fill=1.0, padded=True)  # over standardised targets
    support: Array = array("units", fill=1.0, padded=True)  # the weight that they were solved from

    # The priors of the M step.
    anchor: Array = array("units", "targets", "inputs")  # the parent's slopes
    relevance: Array = array("inputs", fill=1.0)  # mean squared slope, relative to the average
    gated: Array = array("inputs", fill=1.0)  # 0 for one that the gates leave out
    mean_noise: float = real(1.0)
    runs: Runs = part(Runs)

    # Mean squares over recent rows, before they were learned: of the error, and of the targets.
    scored: float = real()  # the rows' weight
    mean_error: float = real(1.0)
    mean_spread: float = real(1.0)

    # What decides when units are solved, divided and deleted.
    varying: int = whole(at_most="inputs")
    unsolved: Array = array("units")  # weight received since the last M step
    received: Array = array("units")  # weight received ever, with a share of the parent's
    age: Array = array("units")  # weight received since birth
    next_review: Array = array("units")
    born: Array = array("units")
    focus: Array = array("units", "targets")  # 1 for the target whose residual `curvature` follows
    curvature: Array = array("units", "inputs", "inputs", padded=True)
    recent_error: Array = array("targets", "units", padded=True)
    usual_error: Array = array("targets", "units", padded=True)

    objectives: Array = array("iterations")  # of the last batch EM

    # The parameters again, eight units abreast in the order in which `gates.predict` reads them.
    packed: Array = derived("blocks", "entries", padded=True)
    log_noise: Array = derived("units", padded=True)
    precision: Array = derived("units", padded=True)

    # For the row in hand.
    x: Array = scratch("inputs")
    offsets: Array = scratch("lane_inputs", padded=True)
    distance: Array = scratch("units", padded=True)  # squared Mahalanobis
    log_gate: Array = scratch("units", padded=True)
    gate: Array = scratch("units", padded=True)
    local: Array = scratch("targets", "units", padded=True)
    share: Array = scratch("units", padded=True)  # of the row, to learn
    filled_y: Array = scratch("targets")
    direction: Array = scratch("inputs", padded=True)
    matrix: Array = scratch("inputs", "inputs", padded=True)
    vectors: Array = scratch(4, "inputs", padded=True)

    @staticmethod
    def derived_sizes(sizes: Mapping[str, int]) -> dict[str, int]:
        d = sizes["inputs"]
        entries = 1 + d + d * (d + 1) // 2 + sizes["targets"] * (d + 1)
        blocks = -(-sizes["units"] // WIDTH)
        return {"blocks": blocks, "entries": entries * WIDTH, "lane_inputs": d * WIDTH}
