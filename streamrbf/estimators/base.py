"""`Base`: what every public class has. Its parameters are checked, and it can be stored."""

from __future__ import annotations

import abc
import copy
import functools
import inspect
import os
import threading
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from streamrbf.estimators.river_private import Estimator
from streamrbf.inputs import parameters
from streamrbf.storage import file, migration


def public_class(model_class: type) -> type:
    """The class that a file names: for a user's subclass, the one that it extends."""
    return next(kind for kind in model_class.__mro__ if kind.__module__.startswith("streamrbf."))


@functools.cache
def _argument_names(public_class: type) -> tuple[str, ...]:
    return tuple(inspect.signature(public_class).parameters)


class Base(Estimator):
    """Checks the constructor's arguments, keeps them as attributes, and guards them after that."""

    _rules: ClassVar[Mapping[str, parameters.Rule]]
    _own_attributes: ClassVar[tuple[str, ...]]  # those that `_contents` stands for in a pickle
    # Plain values that the commands store with a model. Those under "spelling" say how its tables
    # are written, so they pass, as parameters do, to a clone and thus to a merged model.
    _notes: dict[str, Any]

    @abc.abstractmethod
    def _contents(self) -> dict[str, Any]:
        """What was learned: entries of the file's header, and a dict of arrays under "arrays"."""

    @abc.abstractmethod
    def _restore(self, contents: Mapping[str, Any]) -> None:
        """Undo `_contents` in a new model, or raise `ValueError` if they are damaged."""

    def _obey(self, name: str, value: Any) -> None:
        """Act on the new value of a mutable parameter."""

    def _check_together(self) -> None:
        """Raise `ValueError` for parameters that are valid alone but not together."""

    def _take_arguments(self, scope: Mapping[str, Any]) -> None:
        """Take a constructor's `locals()`, so that its signature alone lists the parameters."""
        self._configure(**{name: scope[name] for name in _argument_names(public_class(type(self)))})

    def _configure(self, **given: Any) -> None:
        names = _argument_names(public_class(type(self)))
        if set(given) != set(names):
            raise ValueError(f"the parameters must be {list(names)}, not {list(given)}")
        values = parameters.check_all(given, self._rules)
        vars(self).update(values)
        self._check_together()
        self._lock, self._parameter_names = threading.RLock(), names
        self._notes = {}
        # River looks for a subclass's `**keywords` in an attribute of that name.
        signature = inspect.getfullargspec(type(self).__init__)
        if signature.varkw:
            named = {*signature.args, *signature.kwonlyargs}
            vars(self).setdefault(signature.varkw, {n: values[n] for n in names if n not in named})

    @property
    def _parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._parameter_names}

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in getattr(self, "_parameter_names", ()):  # there are none until `_configure`
            super().__setattr__(name, value)
        elif name in self._mutable:
            value = parameters.check(name, value, self._rules[name])
            with self._lock:
                self._obey(name, value)
                super().__setattr__(name, value)
        else:
            raise AttributeError(f"{name} is fixed at construction: use clone({{{name!r}: ...}})")

    def mutate(self, new_attrs: dict[str, Any]) -> None:
        """Change mutable parameters, and keep what was learned. If one is refused, none changes.

        See `Regressor` for an example.
        """
        for name, value in new_attrs.items():
            self._check_mutable(name)
            if name in self._mutable:
                parameters.check(name, value, self._rules[name])
        with self._lock:
            super().mutate(new_attrs)

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """A model that has learned nothing or, with `include_attributes`, a mutated copy.

        See `Regressor` for an example.
        """
        if not include_attributes:
            twin = super().clone(new_params)
            twin._notes = {key: value for key, value in self._notes.items() if key == "spelling"}
            return twin
        twin = copy.deepcopy(self)
        twin.mutate(new_params or {})
        return twin

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that `streamrbf.load` opens. The write is atomic.

        See `Regressor` for an example.
        """
        file.write(path, self._state())

    def _state(self) -> dict[str, Any]:
        with self._lock:
            return {
                "format": file.FORMAT,
                "class": public_class(type(self)).__name__,
                "parameters": self._parameters,
                **({"notes": self._notes} if self._notes else {}),
                **self._contents(),
            }

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> Self:
        model = object.__new__(cls)
        model.__setstate__({**state, "attributes": {}})  # only a pickle may set any
        return model

    def __getstate__(self) -> dict[str, Any]:
        """What a file holds, and the attributes that a user or a subclass has added."""
        own = {"_lock", "_notes", "_parameter_names", *self._own_attributes, *self._parameter_names}
        added = {name: value for name, value in vars(self).items() if name not in own}
        return {**self._state(), "attributes": added}

    def __setstate__(self, state: dict[str, Any]) -> None:
        file.check_format(state["format"])
        vars(self).update(state["attributes"])
        self._configure(**migration.parameters(state))
        self._notes = dict(state.get("notes", {}))
        self._restore(state)
