"""The cells that a model adds to a row."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamrbf.cli.models import has_several_targets, is_classifier, is_interpolator


class IntervalOptions(NamedTuple):
    """What the user asked for beside each prediction."""

    coverage: float | None = None
    quantiles: Sequence[float] = ()


class Predictor:
    """Gives, for each target in turn, its prediction and then the cells that go with it."""

    def __init__(
        self, model: Any, targets: Sequence[Hashable], uncertainty: IntervalOptions | None = None
    ):
        self._model, self._targets, self._uncertainty = (
            model,
            targets,
            uncertainty or IntervalOptions(),
        )
        self._classifies, self._has_several = is_classifier(model), has_several_targets(model)
        endings = ["pred"] if self._uncertainty.coverage is None else ["pred", "lower", "upper"]
        endings += [f"q{share}" for share in self._uncertainty.quantiles]
        if len(endings) > 1 and is_interpolator(model):
            raise ValueError("An interpolator has no --interval or --quantile.")
        if self._classifies:
            if len(endings) > 1:
                raise ValueError("A Classifier has no --interval or --quantile: see COL_proba.")
            endings.append("proba")
        self.names = [f"{target}_{ending}" for target in targets for ending in endings]
        self.per_target = len(endings)

    def one(self, x: Mapping[Hashable, Any], *, level: bool = True) -> list[Any]:
        if self._classifies:
            shares = self._model.predict_proba_one(x, level=level)
            return list(max(shares.items(), key=lambda pair: pair[1], default=(None, None)))
        results = self._ask("one", x, level)
        if not self._has_several:
            return results
        # A target that has not been learned yet gets 0, as in a model of one target, and no bounds.
        return [r.get(t, None if i else 0.0) for t in self._targets for i, r in enumerate(results)]

    def many(self, data: pa.Table) -> dict[str, Any]:
        """Return an array for each of `names`, without the level."""
        model, features = self._model, self._model.features
        if not (features and all(isinstance(name, str) for name in features)):  # as Arrow's are
            names = {str(name): name for name in features}
            rows = ({names.get(key, key): row[key] for key in row} for row in data.to_pylist())
            columns = list(np.array([self.one(x, level=False) for x in rows], object).T)
        elif self._classifies:
            shares = np.column_stack(model.predict_proba_many(data, level=False).columns)
            columns = [
                np.fromiter(model.classes, object)[shares.argmax(axis=1)],
                shares.max(axis=1),
            ]
        else:
            results = self._ask("many", data, level=False)
            own = (r[str(t)] if self._has_several else r for t in self._targets for r in results)
            columns = list(map(np.asarray, own))
        return dict(zip(self.names, columns, strict=True))

    def _ask(self, size: str, x: Any, level: bool) -> list[Any]:
        model, (coverage, quantiles) = self._model, self._uncertainty
        results = [getattr(model, f"predict_{size}")(x, level=level)]
        if coverage is not None:
            results += getattr(model, f"predict_interval_{size}")(x, coverage, level=level)
        for share in quantiles:
            results.append(getattr(model, f"predict_quantile_{size}")(x, share, level=level))
        return results
