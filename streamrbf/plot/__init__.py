"""Pictures of a model over its data. Needs Matplotlib: the `plot` extra.

Each function takes a trained model, features `X` and, where it needs them, targets `y`, as `fit`
takes them. It draws on `ax`, or on a new pyplot figure, and returns the axes. Predictions leave
the level out, and the model is never changed.
"""

from streamrbf.plot._curves import fit, learning_curve, residuals
from streamrbf.plot._maps import field, units
from streamrbf.plot._overview import overview

__all__ = ["field", "fit", "learning_curve", "overview", "residuals", "units"]
