"""Building models from flags, and treating one target and several alike."""

import ast
import inspect
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from river import base

import streamrbf
from streamrbf.cli.tables.roles import Choice
from streamrbf.cli.tables.schema import Values
from streamrbf.cli.terminal import notice, row_count

FAMILIES = {
    "auto": "Regressor",
    "rbf": "RBFRegressor",
    "ngnet": "NGnetRegressor",
    "kernel": "KernelRegressor",
    "interpolate": "Interpolator",
}
WORDS = {"true": True, "false": False, "none": None, "null": None}


class ModelSpec(NamedTuple):
    """The family, parameters and columns that the user asked for."""

    family: str | None
    parameters: Mapping[str, Any]
    choice: Choice

    def build(self, targets: Sequence[Hashable], columns: Mapping[str, Any]) -> Any:
        if self.choice.classify and len(targets) > 1:
            raise ValueError(f"--classify takes one target, not {len(targets)}.")
        name = "Multi" * (len(targets) > 1) + FAMILIES[self.family or "auto"]
        model_class = getattr(streamrbf, "Classifier" if self.choice.classify else name)
        self._check_names(model_class)
        model = model_class(**self.parameters, **{} if self.choice.coordinates else columns)
        if not has_several_targets(model):
            model.target_name = targets[0]
        return model

    def check_describes(self, model: Any) -> None:
        """Let a resumed run repeat its first run's flags, but not contradict them."""
        from streamrbf.estimators.merging import agree  # `--help` needs no Numba.

        name = type(model).__name__
        if self.choice.classify and not is_classifier(model):
            raise ValueError(f"--classify cannot resume a saved {name}.")
        regressor = name.removeprefix("Multi").replace("Classifier", "Regressor")
        if self.family and regressor != FAMILIES[self.family]:
            raise ValueError(f"--model {self.family} cannot resume a saved {name}.")
        self._check_names(type(model))
        saved, asked = model._parameters, model.clone(dict(self.parameters))._parameters
        for key in self.parameters:
            if not agree(key, asked[key], saved[key]):
                raise ValueError(
                    f"The saved model has {key}={saved[key]!r}; --set cannot alter it."
                )

    def _check_names(self, model_class: type) -> None:
        valid = _parameters_of(model_class.__name__)
        for name in self.parameters:
            if name not in valid:
                flags = [f"--model {f}" for f, c in FAMILIES.items() if name in _parameters_of(c)]
                remedy = (
                    f"It needs {' or '.join(flags)}." if flags else f"It has {', '.join(valid)}."
                )
                raise ValueError(f"{model_class.__name__} has no parameter {name!r}. {remedy}")


def _parameters_of(class_name: str) -> Mapping[str, Any]:
    return inspect.signature(getattr(streamrbf, class_name)).parameters


def parse_settings(settings: Sequence[str]) -> dict[str, Any]:
    """Read each NAME=VALUE. A value is a Python literal, or else the text itself."""
    parameters = {}
    for setting in settings:
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise ValueError(f"--set takes NAME=VALUE, such as seed=1, not {setting!r}.")
        try:
            value = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            value = WORDS.get(text.lower(), text)
        parameters[name.replace("-", "_")] = value
    return parameters


def has_several_targets(model: Any) -> bool:
    return isinstance(model, base.MultiTargetRegressor)


def is_classifier(model: Any) -> bool:
    return isinstance(model, base.Classifier)


def is_detector(model: Any) -> bool:
    return isinstance(model, base.AnomalyDetector)


def is_interpolator(model: Any) -> bool:
    """It takes only numbers, needs them all, and has no intervals, health or importances."""
    return hasattr(model, "n_points")


def takes_raw_rows(model: Any) -> bool:
    from streamrbf.estimators.default import DefaultModel  # `--help` needs no Numba.

    return isinstance(model, DefaultModel) or is_detector(model)


def parts_of(model: Any) -> tuple[str, Any]:
    """Return what one family's parts are called, and their description."""
    return ("units", model.units) if hasattr(type(model), "units") else ("centres", model.basis)


def learn(model: Any, x: Values, y: Values) -> None:
    if y:
        model.learn_one(x, y if has_several_targets(model) else next(iter(y.values())))


def load_only(path: Path, kind: type, noun: str) -> Any:
    if not isinstance(model := streamrbf.load(path), kind):
        raise ValueError(f"{path} holds a {type(model).__name__}, not {noun}.")
    return model


def load_predictor(path: Path) -> Any:
    """Load a model that answers row by row."""
    model = streamrbf.load(path)
    if hasattr(model, "forecast_many"):
        raise ValueError(f"{path} holds a Forecaster. Use: streamrbf forecast DATA --resume {path}")
    if is_detector(model):
        raise ValueError(
            f"{path} holds an AnomalyDetector. Use: streamrbf detect DATA --resume {path}"
        )
    return model


def load_trained(path: Path) -> Any:
    model = load_predictor(path)
    if not model.n_rows:
        raise ValueError(f"The model in {path} has not learned any rows.")
    return model


def announce_saved(model: Any, path: Path | None) -> None:
    n_aside = getattr(model, "health", {}).get("set_aside")
    aside = f", of whose labels {n_aside:,.0f} were set aside as outliers" if n_aside else ""
    notice(f"Saved {path} ({type(model).__name__}, {row_count(model.n_rows)} learned{aside}).")
