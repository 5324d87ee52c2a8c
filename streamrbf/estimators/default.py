"""The default models: several learners, stacked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from streamrbf.core.learner import Learner
from streamrbf.estimators.model import Model
from streamrbf.estimators.protocols import MultiTarget, SingleTarget
from streamrbf.estimators.regression import RegressionModel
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


class _DefaultRegression(DefaultModel, RegressionModel):
    def _assemble(self, parameters: Mapping[str, Any]) -> Pipeline:
        learners: list[Learner[Any]] = [
            RBFNetwork(**RBF_SETTINGS, n_centers=80, noisy_centers=48, share=0.25),
            NGnet(n_units=40, share=0.06, prior=0.3, one_pass=True),
            Trees(prior=0.4),
            Neighbours(share=0.05),
            Effects(prior=0.5),
            Hashed(),
        ]
        return Pipeline(learners, regression.Regression(), parameters)

    def gradient_one(self, x: Record) -> Any:
        """`{feature: ∂y/∂feature}` of the smooth part alone, the RBF network and the NGnet.

        Trees and neighbours add steps, which have no slope, and nor have categories and dates.
        For several targets, a dict for each. See `Regressor` for an example.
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
    forgetting_factor
        `"auto"` detects change and forgets then. A number below 1 forgets steadily, and 1 never.
    track_level
        Whether to add the level: a correction from the latest errors and labels.
    late_labels
        Whether to remember each row that is asked about, until its label comes.
    absent
        What an absent key means: `"missing"`, `"zero"`, or `"auto"`: zero for a feature only ever
        seen as 1, else missing.
    categorical, ignore
        The features to read only as categories, and those to leave out.
    seed
        The same seed and the same rows give the same model.

    Examples
    --------
    >>> import pandas as pd
    >>> from streamrbf import Regressor
    >>> X = pd.DataFrame({"area": range(20, 220), "town": ["Oslo", "Bergen"] * 100})
    >>> X = X.sample(frac=1, random_state=0)
    >>> y = 6 * X["area"] + 100 * (X["town"] == "Oslo")
    >>> model = Regressor().fit(X[:150], y[:150])
    >>> model.learn_many(X[150:], y[150:])
    >>> x = {"area": 50, "town": "Oslo"}
    >>> round(model.predict_one(x), -1)
    400.0
    >>> model.learn_one(x, 400)
    >>> predictions = model.predict_many(X)

    How sure it is:

    >>> lower, upper = model.predict_interval_one(x, coverage=0.9)
    >>> lower <= model.predict_quantile_one(x, 0.5) <= upper
    True
    >>> lowers, uppers = model.predict_interval_many(X)
    >>> medians, gaussian = model.predict_quantile_many(X, 0.5), model.predict_dist_one(x)
    >>> model.score_one(x, 900) > 0.99
    True

    Why it predicts so:

    >>> list(model.explain_one(x))
    ['area', 'town', '(level)']
    >>> slope, slopes = model.gradient_one(x)["area"], model.gradient_many(X)
    >>> table = model.debug_one(x)

    Changing and keeping it:

    >>> model.mutate({"forgetting_factor": 0.999})
    >>> model.clone({"max_size": 8}).n_rows
    0
    >>> model.save("flats.model")  # the file holds recent rows
    """


class MultiRegressor(_DefaultRegression, MultiTarget):
    """The default model for several targets, which share its learners.

    It takes the parameters of `Regressor`. Targets and predictions are dicts.

    Examples
    --------
    >>> import pandas as pd
    >>> from streamrbf import MultiRegressor
    >>> X = pd.DataFrame({"guests": [2, 4, 6, 8] * 25})
    >>> model = MultiRegressor()
    >>> model.learn_many(X, pd.DataFrame({"bread": 2 * X["guests"], "wine": X["guests"] / 2}))
    >>> model.learn_one({"guests": 4}, {"bread": 8})
    >>> {name: round(value) for name, value in model.predict_one({"guests": 6}).items()}
    {'bread': 12, 'wine': 3}
    """
