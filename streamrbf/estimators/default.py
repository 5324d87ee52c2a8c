"""The default models: several learners, stacked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from streamrbf.core.learner import Learner
from streamrbf.estimators.model import Model
from streamrbf.estimators.protocols import MultiTarget, SingleTarget
from streamrbf.estimators.regression import Regression
from streamrbf.heads import regression
from streamrbf.inputs import parameters
from streamrbf.inputs.columns import Name, Record
from streamrbf.learners.basis.rbf.selector import RBFNetwork
from streamrbf.learners.effects.learner import Effects
from streamrbf.learners.hashed.learner import Hashed
from streamrbf.learners.neighbours import Neighbours
from streamrbf.learners.ngnet.learner import NGnet
from streamrbf.learners.trees.learner import Trees
from streamrbf.stream.pipeline import Pipeline
from streamrbf.stream.size import DEFAULT_MAX_SIZE

_SMALLEST_SIZE = 1  # MiB
EFFECTS_PART = 0.72  # of the effects' share of `max_size`: the rest goes to the hashed learner
RBF_SETTINGS = {
    "transfer": "gaussian",
    "centers": "auto",
    "error_goal": 0.0,
    "width": "auto",
    "ridge": "auto",
    "tail": "linear",
}


class DefaultModel(Model):
    _rules: ClassVar = {
        **parameters.COMMON,
        "max_size": (
            parameters.number("a number of MiB ≥ 1", lambda size: size >= _SMALLEST_SIZE),
        ),
    }

    max_size: float

    def __init__(
        self,
        *,
        max_size: float = DEFAULT_MAX_SIZE,
        forgetting_factor: float | str = "auto",
        track_level: bool = True,
        late_labels: bool = True,
        absent: str = "auto",
        categorical: Sequence[Name] | None = None,
        ignore: Sequence[Name] | None = None,
        seed: int | None = 0,
    ) -> None:
        self._take_arguments(locals())


class _DefaultRegression(DefaultModel, Regression):
    def _assemble(self, parameters: Mapping[str, Any]) -> Pipeline:
        learners: list[Learner[Any]] = [
            RBFNetwork(**RBF_SETTINGS, n_centers=80, share=0.25),
            NGnet(n_units=64, share=0.06, prior=0.3, one_pass=True),
            Trees(prior=0.4),
            Neighbours(),
            Effects(prior=0.5, max_size=EFFECTS_PART * parameters["max_size"]),
            Hashed(),
        ]
        return Pipeline(learners, regression.Regression(), parameters)

    def gradient_one(self, x: Record) -> Any:
        """`{feature: ∂y/∂feature}` of the smooth part alone, the RBF network and the NGnet.

        Trees and neighbours add steps, which have no slope, and nor have categories and dates.
        For several targets, a dict for each.
        """
        return super().gradient_one(x)


class Regressor(_DefaultRegression, SingleTarget):
    """The default model: it needs no tuning, and takes rows and labels as they come.

    An RBF network and an NGnet learn the smooth part, boosted trees and nearest neighbours the
    steps and the detail, and a hashed linear model the words, tags and sparse numbers. A stacker
    weighs them and the recent residuals.

    Parameters
    ----------
    max_size
        The MiB that the model may grow to. A young model is small.
    forgetting_factor, track_level, late_labels, absent, categorical, ignore, seed
        As for `NGnetRegressor`.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from streamrbf import Regressor
    >>> mae = evaluate.progressive_val_score(datasets.TrumpApproval(), Regressor(), metrics.MAE())
    >>> mae.get() < 0.6
    True
    """


class MultiRegressor(_DefaultRegression, MultiTarget):
    """The default model for several targets, which share its learners.

    It takes the parameters of `Regressor`. Targets and predictions are dicts.
    """
