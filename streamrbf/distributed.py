"""`fit` over a Dask DataFrame. The rows stay on the workers, which send back statistics."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from streamrbf.core.bags import Bags
from streamrbf.core.dataset import Dataset, Rows, Summary
from streamrbf.estimators.forecaster import Forecaster
from streamrbf.estimators.merging import merge
from streamrbf.estimators.model import Model, is_model
from streamrbf.inputs import frames, kinds, sparse
from streamrbf.inputs.columns import Layout, Name, feature_of
from streamrbf.inputs.encoder import Encoder, Features
from streamrbf.inputs.frames import Table
from streamrbf.numerics import threads
from streamrbf.numerics.state import Array

try:
    import cloudpickle  # type: ignore[import-untyped]
    import dask
    import dask.dataframe
    import pandas
except ImportError as error:
    raise ImportError(
        "streamrbf.distributed needs the dask extra: pip install '.[dask]' in a clone",
        name=error.name,
    ) from error

AnyModel = TypeVar("AnyModel", bound=Model)
Change = Callable[[Rows], Rows]

_SAMPLE_ROWS = 32_768  # more than the largest exact solve, which needs every row at hand
_BLOCK_ROWS = 4096
_MOST_SHARDS = 32
_BRANCHES = 8  # of each node in the tree of sums
# Dask's steps that hand on the values of their frame without looking at them.
_BLIND_STEPS = {
    "Assign",
    "Drop",
    "Filter",
    "Projection",
    "RenameFrame",
    "Repartition",
    "ResetIndex",
}


def fit(model: AnyModel, frame: Any, target: Name | list[Any], **options: Any) -> AnyModel:
    """`model.fit` on a Dask DataFrame: forget everything, learn its rows, and return `model`.

    It runs on the active `distributed.Client`, or without one on Dask's default scheduler. The
    result depends on the partitions, but not on the workers.

    Parameters
    ----------
    model
        Any streamrbf model. If the fit fails, it is left as it was.
    frame
        The targets' columns and the features, which are all the others.
    target
        The name of the target's column or, for a `Multi…` class, a list of names.
    options
        What the model's own `fit` takes by keyword: for an NGnet `max_iter`, `tol` and `n_init`.
    """
    names = target if isinstance(target, list) else [target]
    _check_arguments(model, frame, names, options)
    frame = type(frame)(_as_given(frame.expr))
    if isinstance(model, Forecaster):
        return _fit_by_series(model, frame, names[0])
    reader = _shipped(model.clone())
    partitions = dask.persist(
        *(_task(_read, reader, part, names, n) for n, part in enumerate(frame.to_delayed()))
    )
    surveys = dask.compute(*(_task(_survey, partition) for partition in partitions))
    sizes = [survey.n_rows for survey in surveys if survey.n_rows]
    if not sizes:
        raise ValueError("fit needs at least one row, and the frame has none")
    encoder = model._encoder.over(_plan_columns(model, list(frame.columns), surveys))
    model._new_pipeline().check_room(len(encoder.features), len(encoder.targets), sum(sizes))
    # Taking the same name lets go of the columns as soon as they have been stacked into rows.
    columns = _shipped(encoder)
    partitions = [each for each, survey in zip(partitions, surveys, strict=True) if survey.n_rows]
    chosen = _choose_sample(sizes, np.random.default_rng(model.seed))
    bags, sampled_bags, partitions = dask.persist(
        [_task(_bags, each, columns, slice(None)) for each in partitions],
        [_task(_bags, each, columns, own) for each, own in zip(partitions, chosen, strict=True)],
        [_task(_stack, each, columns) for each in partitions],
    )
    pieces = [_task(Rows.take, *pair) for pair in zip(partitions, chosen, strict=True)]
    pieces, sampled_bags = dask.compute(pieces, sampled_bags)
    sample = Dataset(
        Rows.join(pieces), sum(sizes), functools.reduce(operator.ior, sampled_bags, {})
    )
    others = [
        (partition, group, own)
        for partition, group, own, size in zip(partitions, chosen, bags, sizes, strict=True)
        if len(group) < size
    ]
    data = _RemoteDataset(sample, partitions, others)
    return model._fit_dataset(data, encoder, surveys[0].target_name, **options)


def _check_arguments(model: Any, frame: Any, names: list[Name], options: dict[str, Any]) -> None:
    if not (is_model(model) or isinstance(model, Forecaster)):
        raise TypeError(f"model must be a streamrbf model, not {type(model).__name__}")
    if not isinstance(frame, dask.dataframe.DataFrame):
        raise TypeError(
            f"frame must be a Dask DataFrame, not {type(frame).__module__}.{type(frame).__name__}: "
            "rows that are in memory go to model.fit"
        )
    if not names or any(name not in list(frame.columns) for name in names):
        raise ValueError(f"target must be among the columns {list(frame.columns)}, not {names}")
    accepted = inspect.getfullargspec(model.fit).kwonlyargs
    if unknown := [name for name in options if name not in accepted]:
        raise TypeError(f"{type(model).__name__} has no option {unknown[0]!r} for a fit on Dask")
    if not isinstance(model, Forecaster):
        model._read_targets(frame._meta[names], 0)
    elif len(names) > 1:
        raise ValueError(f"a Forecaster has one target, not {names}")


# A Forecaster learns shards of whole series, which are then merged.


def _fit_by_series(model: Any, frame: Any, target: Name) -> Any:
    n_shards, fresh = min(frame.npartitions, _MOST_SHARDS), _shipped(model.clone())
    split = dask.delayed(_split, pure=False, nout=n_shards)
    pieces = zip(*(split(part, model.series, n_shards) for part in frame.to_delayed()), strict=True)
    shards = dask.compute(*(_task(_fit_shard, fresh, target, *own) for own in pieces))
    merged = model.clone()
    merged._take_over(shards, merge)
    return model._become(merged)


def _split(part: Any, series: Name, n_shards: int) -> list[Any]:
    """Unlike Dask's shuffle, this keeps the order of the rows, which may have no times."""
    shards = np.zeros(len(part), int)
    if series in (*part.columns, *part.index.names):
        names = part[series] if series in part.columns else part.index.get_level_values(series)
        shards = pandas.util.hash_array(np.asarray(names, object)) % n_shards
    return [part[shards == number] for number in range(n_shards)]


def _fit_shard(model: Any, target: Name, *pieces: Any) -> Any:
    rows = pandas.concat(pieces)
    return model.clone().fit(rows.drop(columns=target), rows[target])


# Tasks.


def _task(function: Callable[..., Any], *arguments: Any) -> Any:
    return dask.delayed(function, pure=False)(*arguments)


def _shipped(value: Any) -> Any:
    """A task that yields `value`: it travels once for each worker, and the scheduler sees bytes."""
    return _task(cloudpickle.loads, cloudpickle.dumps(value))


# From the frame to rows.


class _Partition(NamedTuple):
    """A partition's checked columns. Which categories the others hold is not yet known."""

    features: Features
    targets: Table
    n_rows: int
    target_name: Name | None


class _Survey(NamedTuple):
    """A partition's size, and the names of the columns in which it has a value."""

    features: list[Name]
    targets: list[Name]
    n_rows: int
    target_name: Name | None


def _as_given(step: Any) -> Any:
    """Dask makes text of every column of objects, as of booleans with gaps: skip that step."""
    name = type(step).__name__
    if name == "FromPandas":
        return step.substitute_parameters({"pyarrow_strings_enabled": False})
    if name == "ArrowStringConversion":
        return _as_given(step.frame)
    if name in _BLIND_STEPS:
        return step.substitute_parameters({"frame": _as_given(step.frame)})
    return step


def _read(model: Model, part: Any, targets: list[Name], number: int) -> _Partition:
    try:
        batch = model._batch(part.drop(columns=targets))
        x, y, weights, name = model._read_batch(batch, part[targets], None, is_set=True)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"in partition {number}, {error}") from error
    return _Partition(x, y, len(weights), name)


def _survey(partition: _Partition) -> _Survey:
    features = list(frames.first_rows(partition.features))
    targets = list(frames.first_rows(partition.targets))
    return _Survey(features, targets, partition.n_rows, partition.target_name)


def _plan_columns(model: Model, order: list[Name], surveys: Sequence[_Survey]) -> Layout:
    """The columns that `fit` would find in all the partitions put together."""
    features = dict.fromkeys(name for survey in surveys for name in survey.features)
    targets = dict.fromkeys(name for survey in surveys for name in survey.targets)
    if clash := kinds.clash(features):
        raise TypeError(f"{clash}, in different partitions: give the column one type")
    order = [*order, sparse.CELL.feature]
    in_order = sorted(features, key=lambda name: order.index(feature_of(name)))
    return model._plan_columns(in_order, list(targets), afresh=True)


def _stack(partition: _Partition, encoder: Encoder) -> Rows:
    weights, every_row = np.ones(partition.n_rows), slice(0, partition.n_rows)
    return encoder.rows(partition.features, partition.targets, weights, every_row)


def _bags(partition: _Partition, encoder: Encoder, rows: Any) -> Bags:
    return encoder.bags(partition.features, rows)


def _choose_sample(sizes: list[int], random: np.random.Generator) -> list[Array]:
    """For each partition, which of its rows are in a uniform sample of them all."""
    chosen = np.sort(random.choice(sum(sizes), min(sum(sizes), _SAMPLE_ROWS), replace=False))
    starts = np.cumsum([0, *sizes[:-1]])
    groups = np.split(chosen, chosen.searchsorted(starts[1:]))
    return [group - start for group, start in zip(groups, starts, strict=True)]


# From rows to statistics.


class _RemoteDataset(Dataset):
    """Partitions of `Rows` that the workers hold, and a uniform sample of them at hand."""

    def __init__(
        self,
        sample: Dataset,
        partitions: Sequence[Any],
        others: Sequence[tuple[Any, Array, Any]],
        changes: Sequence[Change] = (),
    ) -> None:
        """`others` has each partition that is not all at hand, its rows that are, and its bags."""
        super().__init__(sample.at_hand, sample.n_rows, sample.bags)
        self.partitions, self.others, self.changes = partitions, others, changes

    def map(self, change: Change) -> Dataset:
        """Workers make the change to each block as they come to it, and keep no second copy."""
        sample = change(self.at_hand)
        n_rows = self.n_rows * sample.size // self.at_hand.size
        at_hand = Dataset(sample, n_rows, self.bags)
        return _RemoteDataset(at_hand, self.partitions, self.others, [*self.changes, change])

    def reduce(
        self, summarise: Callable[[Rows], Summary], combine: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        steps = _shipped([*self.changes, summarise])
        return _tree([_task(_summarise, each, steps, combine) for each in self.partitions], combine)

    def reduce_remote(
        self,
        summarise: Callable[..., Summary],
        combine: Callable[[Summary, Summary], Summary],
        with_bags: bool = False,
    ) -> Summary | None:
        steps = _shipped([*self.changes, summarise])
        tasks = [
            _task(_summarise_others, rows, own, steps, *[bags] * with_bags)
            for rows, own, bags in self.others
        ]
        return _tree(tasks, combine) if tasks else None


def _tree(level: list[Any], combine: Callable[[Summary, Summary], Summary]) -> Summary:
    while len(level) > 1:
        groups = threads.blocks(len(level), _BRANCHES)
        level = [_task(_combine, combine, *level[group]) for group in groups]
    return level[0].compute()


def _through(steps: Sequence[Callable[[Any], Any]], rows: Rows) -> Any:
    return functools.reduce(lambda value, step: step(value), steps, rows)


@threads.serial_blas
def _summarise_others(
    rows: Rows, at_hand: Any, steps: Sequence[Callable[..., Any]], *bags: Bags
) -> Any:
    """Shuffled, as the partition may be sorted."""
    others = np.delete(np.arange(rows.size), at_hand)
    rows = _through(steps[:-1], rows.take(np.random.default_rng(0).permutation(others)))
    return steps[-1](rows, *bags)


@threads.serial_blas
def _summarise(
    rows: Rows, steps: Sequence[Callable[[Any], Any]], combine: Callable[[Any, Any], Any]
) -> Any:
    blocks = threads.blocks(rows.size, _BLOCK_ROWS)
    return functools.reduce(combine, (_through(steps, rows.take(block)) for block in blocks))


@threads.serial_blas
def _combine(combine: Callable[[Summary, Summary], Summary], *summaries: Summary) -> Summary:
    return functools.reduce(combine, summaries)
