"""The state of an RBF or kernel model."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from streamrbf.core.dataset import Rows
from streamrbf.core.learner import LearnerState
from streamrbf.learners.basis.shapes import SHAPES, Geometry, Shape
from streamrbf.numerics.lanes import WIDTH
from streamrbf.numerics.state import Array, State, array, part, real, scratch, setting, whole

NO_TAIL, CONSTANT_TAIL, LINEAR_TAIL = range(3)
SCALAR, DIVERGENCE_FREE, CURL_FREE = range(3)  # the kinds of field


class Basis(Geometry):
    """Fixed functions of the features: first the tail's, then each centre's.

    A scalar basis has one component. A field's has one for each target, and as many functions for
    each centre. "Inputs" are the features in use; "coordinates" are their image under the metric.
    """

    shape: int = whole(at_most=len(SHAPES) - 1)
    field: int = whole(at_most=CURL_FREE)
    tail: int = whole(at_most=LINEAR_TAIL)
    is_kernel: int = whole(at_most=1)  # weights are penalised by the kernel's norm, not their own

    columns: Array = array("inputs")  # the feature behind each input
    shift: Array = array("inputs")
    tail_scale: Array = array("inputs")
    metric: Array = array("coordinates", "inputs", padded=True)

    points: Array = array("centers", "inputs")  # in the data's units
    rates: Array = array("centers", padded=True)  # 1/width²
    nuggets: Array = array("centers")  # added to a kernel matrix's diagonal to keep it invertible
    row_weights: Array = array("centers")  # of the rows at the centres, in an exact fit
    selection_errors: Array = array("centers")  # after each centre that "ols" chose
    new_rate: float = real(1.0)
    reach: float = real()  # the largest `nearest` among the rows of the reservoir

    shifted: Array = scratch("inputs", padded=True)
    activations: Array = scratch("components", "room", padded=True)
    nearest: float = real(kept=False)  # s² to the nearest centre
    self_similarity: float = real(kept=False)  # a kernel's k(x, x); for a field, its diagonal

    # Never read: it records the length of an axis that no other kept array has.
    per_component: Array = array("components")

    @staticmethod
    def derived_sizes(sizes: Mapping[str, int]) -> dict[str, int]:
        return {"room": (sizes["centers"] + 1) * sizes["components"] + sizes["inputs"] + WIDTH}

    @property
    def function(self) -> type[Shape]:
        return SHAPES[self.shape]

    @property
    def n_components(self) -> int:
        return len(self.per_component)

    @property
    def n_tail(self) -> int:
        return (0, self.n_components, 1 + len(self.columns))[self.tail]

    @property
    def n_weights(self) -> int:
        return self.n_tail + self.count * self.n_components

    @property
    def capacity(self) -> int:
        """The number of weights when every centre's place is taken."""
        return self.n_tail + len(self.points) * self.n_components

    @property
    def features(self) -> np.ndarray:
        return self.columns.astype(np.intp)

    def check(self) -> None:
        components = len(self.position) if self.field else 1
        if self.n_components != components or (self.field and self.tail == LINEAR_TAIL):
            raise ValueError("the basis has the wrong number of components")


class Posterior(State):
    """Least-squares weights, and their covariance as U diag(d) Uᵀ with U unit upper triangular.

    Row j of `upper` is U's column j above the diagonal. Targets share one factor, unless a coupling
    rotates them into latent targets, each with its own ridge and factor. After an exact fit there
    are no factors until they are needed.
    """

    ridge: float = real(1.0)
    freedom: float = real(1.0)  # the effective number of weights
    weights: Array = array("latents", "weights", padded=True)
    momentum: Array = array("latents", "weights", padded=True)  # how they have lately been moving
    upper: Array = array("factors", "weights", "weights", padded=True)
    diagonal: Array = array("factors", "weights", padded=True)
    # A constant coupling is rotation · diag(strengths) · rotationᵀ.
    rotation: Array = array("coupled", "coupled")
    strengths: Array = array("coupled")
    # For a kernel, the inverse kernel matrix in the same factored form.
    prior_upper: Array = array("priors", "weights", "weights", padded=True)
    prior_diagonal: Array = array("priors", "weights", padded=True)

    latent: Array = scratch("latents")
    projected: Array = scratch("factors", "weights", padded=True)  # Uᵀφ
    leverage: Array = scratch("factors")  # φᵀPφ
    prior_projected: Array = scratch("weights", padded=True)
    gain: Array = scratch("weights", padded=True)


class Reservoir(State):
    """Rows kept for choosing the next basis."""

    limit: int = whole()
    count: int = whole(at_most="slots")
    offered: float = real()  # rows that could have been kept, less those since forgotten
    serial: int = whole()  # distinct rows seen
    latest: int = whole(at_most="slots")  # one more than the slot of the last row; 0 if not kept
    x: Array = array("slots", "features")
    y: Array = array("slots", "targets", fill=np.nan)
    w: Array = array("slots")
    serials: Array = array("slots")
    freshness: Array = array("slots", fill=1.0)  # what is left after the changes since

    def rows(self) -> Rows:
        return Rows(self.x, self.y, self.w).take(slice(self.count))


class Backlog(State):
    """Rows that arrive during a rebuild, for the new basis to catch up on."""

    count: int = whole(at_most="slots")
    x: Array = array("slots", "features")
    y: Array = array("slots", "targets", fill=np.nan)
    w: Array = array("slots")


class Pilot(State):
    """A Gaussian network trained by gradient descent, which carries on at each rebuild.

    It lends its metric, and to a default RBF network its centres and widths. In the data's units.
    """

    metric: Array = array("pilot_coordinates", "features")
    points: Array = array("pilot_centers", "features")
    log_rates: Array = array("pilot_centers")
    weights: Array = array("targets", "pilot_centers")
    slopes: Array = array("targets", "features")
    rate: float = real(1.0)  # the factor on 1/width² that last did best with its metric,
    plain_rate: float = real(0.5)  # and without
    noise_share: float = real(0.5)  # of the targets' variance


class Expansion(LearnerState):
    """A weighted sum of basis functions, and all that is needed to improve it."""

    basis: Basis = part(Basis)
    posterior: Posterior = part(Posterior)
    reservoir: Reservoir = part(Reservoir)
    pilot: Pilot = part(Pilot)

    seed: int = whole()
    budget: int = whole()  # a kernel takes each row as a centre until it has this many
    has_forgotten: int = whole(at_most=1)  # after a change
    mass: float = real()  # the weight of the rows behind the posterior
    noise: Array = array("targets")
    noise_rows: Array = array("targets")
    least_noise: Array = array("targets")  # since the last rebuild, and as that measured it
    uncovered: float = real()  # the recent share of rows beyond the basis's reach
    is_lost: int = whole()  # the stream is on new ground, which the basis does not fit yet
    farthest: float = real()  # the largest `basis.nearest` of a learned row
    last_x: Array = array("features")

    # When to rebuild. A basis that the user has fixed is not `adaptive`.
    adaptive: int = whole(at_most=1)
    rebuilds: int = whole()
    age: float = real()
    since: float = real()  # distinct rows since the last rebuild began
    misfit: float = real()  # a cumulative sum of squared errors beyond what noise explains
    early_rebuilds: int = whole(at_most=8)  # each unit halves the gap, and wears off with a rebuild
    rebuilding: int = whole(at_most=1)
    backlog: Backlog = part(Backlog, slots="backlog_slots")
    # What the stream held when that rebuild began.
    live: Array = array("features")
    forgetting: float = real(1.0)

    is_stacked: int = setting()  # one of a default model's learners
    is_due: int = whole(kept=False)
    is_replaying: int = whole(kept=False)  # the backlog, whose rows are already counted
    inflation: Array = scratch("targets")  # predictive variance over noise

    def adopt(self, basis: Basis, posterior: Posterior) -> None:
        """Put a basis and its weights in place, with room for a kernel that is still growing."""
        if len(basis.points) == basis.count < self.budget:
            room = max(32, basis.count // 2)
            basis = basis.resized(centers=min(self.budget, basis.count + room))
            posterior = posterior.resized(weights=basis.capacity)
        self.basis, self.posterior = basis, posterior

    def check(self) -> None:
        basis, posterior = self.basis, self.posterior
        latents, coupled = len(posterior.weights), len(posterior.strengths)
        has_factors = len(posterior.upper) > 0
        consistent = (
            np.all((basis.columns >= 0) & (basis.columns < len(self.last_x)))
            and posterior.weights.shape[1] == basis.capacity
            and len(posterior.upper) in (0, max(coupled, 1))
            and len(posterior.prior_upper) == (basis.is_kernel and has_factors)
            and coupled in (0, latents)
            and latents * basis.n_components <= len(self.noise)
            and (not basis.field or (latents, coupled) == (1, 0))
            and (basis.is_kernel or not self.budget)
        )
        if not consistent:
            raise ValueError("the basis and its weights do not match")
