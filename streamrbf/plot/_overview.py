"""Several plots on one page."""

from collections.abc import Hashable, Sequence
from typing import Any

from matplotlib.figure import Figure

from streamrbf.plot._curves import fit, residuals
from streamrbf.plot._data import Data, is_interpolator
from streamrbf.plot._effects import effect, importances
from streamrbf.plot._maps import field, has_units, units
from streamrbf.plot._streaming import learning_curve
from streamrbf.plot._style import new_figure

FIELD_COUPLINGS = ("divergence_free", "curl_free")


def overview(
    model: Any,
    X: Any,
    y: Any,
    *,
    features: Sequence[Hashable] | None = None,
    target: Hashable | None = None,
    coverage: float = 0.9,
    figure: Figure | None = None,
) -> Figure:
    """Draw the fit, the units, the residuals and the learning curve, and return the figure.

    A model with a field coupling shows its field in place of the units, and a default model its
    importances. A model with no numeric feature shows only the last two.
    """
    data = Data(model, X, y)
    features = data.features(features, 2) if data.numeric or features else []
    if figure is None:
        figure = new_figure(figsize=(12, 9))
    panels = figure.subplots(2 if features else 1, 2, squeeze=False)
    if features:
        fit(model, X, y, feature=features[0], target=target, coverage=coverage, ax=panels[0, 0])
        coupling = getattr(model, "coupling", None)
        if isinstance(coupling, str) and coupling in FIELD_COUPLINGS and len(model.targets) == 2:
            field(model, X, y, ax=panels[0, 1])
        elif has_units(model):
            units(model, X, features=features, ax=panels[0, 1])
        elif is_interpolator(model):
            effect(model, X, features[-1], target=target, ax=panels[0, 1])
        else:
            importances(model, ax=panels[0, 1])
    residuals(model, X, y, target=target, ax=panels[-1, 0])
    learning_curve(model, X, y, target=target, ax=panels[-1, 1])
    figure.suptitle(f"{type(model).__name__}, {model.n_rows:,} rows learned")
    return figure
