"""Pictures of a model over its data. Needs Matplotlib: the `plot` extra.

Each function takes a trained model and, where it needs them, features `X` and targets `y`, as `fit`
takes them. It draws on `ax`, or on a new pyplot figure, and returns the axes. Predictions leave
the level out, except in `stream`, and the model is never changed.
"""

from streamrbf.plot._anomalies import anomalies
from streamrbf.plot._curves import fit, residuals
from streamrbf.plot._effects import effect, importances
from streamrbf.plot._forecast import forecast
from streamrbf.plot._maps import field, units
from streamrbf.plot._overview import overview
from streamrbf.plot._streaming import learning_curve, stream

__all__ = [
    "anomalies",
    "effect",
    "field",
    "fit",
    "forecast",
    "importances",
    "learning_curve",
    "overview",
    "residuals",
    "stream",
    "units",
]
