"""`Recipe`: what a class of models puts in its pipeline."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from streamrbf.core.protocol import Learner
from streamrbf.core.scaler import TEXTBOOK_TOLERANCE
from streamrbf.learners.effects import keys
from streamrbf.learners.neighbours import Neighbours
from streamrbf.stream.parts import Parts
from streamrbf.stream.waiting import FIRST_SLOTS

Kinds = Mapping[str, type[Learner[Any]]]  # by the name under which each is stored and shown


@dataclass(frozen=True)
class Recipe:
    smooth: Kinds  # blended into the base; the first is the main one
    local: Kinds = field(default_factory=dict)  # they correct the base
    local_is_level: bool = False  # so that without the level, the answer is the base
    # By a learner's name, the stacker's weight for its first estimate until it knows better.
    priors: Mapping[str, float] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)  # parameters that users do not choose
    one_pass: Collection[str] = ()  # learners that `fit` streams its rows to, to save time
    has_keys: bool = False  # takes raw rows, and learns by category and by the calendar
    n_codes: int = 0  # a column's first categories, which learners know by code and not by mean
    keeps_sign: bool = False
    has_spread: bool = False  # intervals follow the errors' skew, and their size at each row
    classifies: bool = False  # each target is a class: 1 in its own rows, else 0 or missing
    is_field: bool = False  # one level for all targets and places, which keeps a field's law

    @property
    def learners(self) -> Kinds:
        return {**self.smooth, **self.local}

    @property
    def estimates(self) -> list[tuple[str, int]]:
        """The local learners' estimates and the keys', in the stacker's order."""
        counts = {name: kind.n_estimates for name, kind in self.local.items()}
        counts["keys"] = keys.N_ESTIMATES * self.has_keys
        return [(name, n) for name, count in counts.items() for n in range(count)]

    @property
    def sizes(self) -> dict[str, int]:
        return {
            "learners": len(self.learners),
            "smooth": len(self.smooth),
            "corrections": len(self.estimates),
            "spreads": int(self.has_spread),
            "softmaxes": int(self.classifies),
        }

    def new_parts(
        self, n_features: int, n_targets: int, n_recents: int, is_textbook: bool
    ) -> Parts:
        sizes = {**self.sizes, "recents": n_recents, "slots": FIRST_SLOTS}
        parts = Parts(features=n_features, targets=n_targets, **sizes)
        stacker, priors = parts.stacker, self.priors
        stacker.blend.prior[:] = [priors.get(name, 0.0) for name in self.smooth]
        stacker.detail.prior[:] = [priors.get(name, 0.0) * (not n) for name, n in self.estimates]
        stacker.keeps_sign, stacker.restrains = self.keeps_sign, not is_textbook
        stacker.ties_targets = parts.history.is_uniform = self.is_field
        parts.softmax.start()
        if is_textbook:
            parts.features.tolerance = parts.targets.tolerance = TEXTBOOK_TOLERANCE
        return parts


def of_one_family(learner: type[Learner[Any]], most_rows: int) -> Recipe:
    """The family's own function, and a level that also draws on so many recent rows."""
    local, settings = {"neighbours": Neighbours}, {"most_rows": most_rows}
    return Recipe({"learner": learner}, local, local_is_level=True, settings=settings)
