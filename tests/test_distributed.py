"""`streamrbf.distributed.fit`, on worker processes that all these tests share."""

import importlib
import logging
import os
import pickle
import signal
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import streamrbf
from streamrbf import distributed as distributed
from tests import raw

# Small models, for speed.
FAMILIES = {
    "NGnet": {"n_units": 16},
    "RBF": {"n_centers": 24},
    "Kernel": {"budget": 48},
}
CLASSES = [*FAMILIES, *(f"Multi{family}" for family in FAMILIES)]


def make(name, **parameters):
    defaults = FAMILIES[name.removeprefix("Multi")]
    return getattr(streamrbf, f"{name}Regressor")(**{**defaults, **parameters})


def table(n_rows, seed=0, noise=0.1):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.uniform(-1, 1, (n_rows, 2)), columns=["b", "a"])
    return rows.assign(y=np.sin(3 * rows.a) + rows.b**2 + random.normal(0, noise, n_rows))


def split(rows, cuts):
    """A Dask frame whose partitions end at `cuts`."""
    parts = [rows[start:stop] for start, stop in zip([0, *cuts], [*cuts, None], strict=True)]
    return dd.from_delayed([distributed.dask.delayed(part) for part in parts], meta=rows[:0])


def stored(model):
    return model.__getstate__()["arrays"]


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        yield client


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    """Most rows then stay out of the sample, as they do in a large frame."""
    monkeypatch.setattr(distributed, "_SAMPLE_ROWS", 1500)


@pytest.mark.parametrize("name", CLASSES)
def test_sorted_uneven_and_empty_partitions_are_as_good_as_one_machine(client, name):
    rows, test = table(6000).sort_values("a"), table(1000, seed=1)
    target = ["y", "z"] if name.startswith("Multi") else "y"
    if name.startswith("Multi"):
        rows["z"] = (rows.a * rows.b).mask(rows.index % 3 == 0)
        test["z"] = test.a * test.b
    options = {"max_iter": 8, "n_init": 1} if "NGnet" in name else {}
    model = make(name)
    frame = split(rows, [0, 3, 3, 200, 5000, 6000])
    assert distributed.fit(model, frame, target, **options) is model
    local = make(name).fit(rows[["b", "a"]], rows[target], **options)

    def error(model):
        return np.sqrt(np.mean(np.asarray(model.predict_many(test) - test[target]) ** 2))

    assert error(model) < 1.2 * error(local)
    assert (model.n_rows, model.features, model.targets) == (6000, ("b", "a"), local.targets)
    model.learn_many(test[["b", "a"]], test[target])
    assert error(model) < 1.2 * error(local)


@pytest.mark.parametrize("kind", raw.DEFAULT_CLASSES)
def test_raw_partitions_with_their_own_categories_and_classes(client, kind, monkeypatch):
    monkeypatch.setattr(distributed, "_SAMPLE_ROWS", 2400)
    (X, y), test = raw.visits(3600), raw.visits(1500, seed=9)
    labels = raw.labels(kind, y)
    rows = X.join(labels).iloc[np.argsort(y)]
    target = list(labels) if kind is streamrbf.MultiRegressor else "y"
    model = distributed.fit(kind(), split(rows, [0, 500, 2000]), target)
    assert (model.n_rows, model.features) == (3600, tuple(X))
    assert raw.error(model, *test) < 1.1 * raw.error(kind().fit(X, labels), *test)


def test_every_row_counts_on_a_fixed_basis(client):
    rows = table(9000)
    model = streamrbf.RBFRegressor(centers=rows[["a", "b"]][:12], width=0.7, ridge=0.1)
    local = model.clone().fit(rows[["b", "a"]], rows.y)
    distributed.fit(model, dd.from_pandas(rows, npartitions=11), "y")
    np.testing.assert_allclose(model.predict_many(rows), local.predict_many(rows), atol=1e-9)


def test_a_lost_worker_changes_nothing(client, monkeypatch):
    frame, options = dd.from_pandas(table(8000), npartitions=10), {"max_iter": 4, "tol": 0}
    expected = distributed.fit(make("NGnet"), frame, "y", **options)
    reduce, passes, lost = distributed._RemoteDataset.reduce, [], []

    def reduce_and_lose_a_worker(data, *arguments):
        passes.append(data)
        if len(passes) == 3:
            (holder, *_), *_ = client.who_has(client.futures_of(data.partitions[0])).values()
            lost.append(client.run(os.getpid, workers=[holder])[holder])
            os.kill(lost[0], signal.SIGKILL)
        return reduce(data, *arguments)

    monkeypatch.setattr(distributed._RemoteDataset, "reduce", reduce_and_lose_a_worker)
    model = distributed.fit(make("NGnet"), frame, "y", **options)
    # The last pass softens the units' shares.
    assert len(passes) == 5 and lost[0] not in client.run(os.getpid).values()
    np.testing.assert_equal(stored(model), stored(expected))


@pytest.mark.parametrize("name", FAMILIES)
def test_the_default_scheduler_gives_the_same_bits_as_a_cluster(cluster, name):
    frame = dd.from_pandas(table(3000), npartitions=9)
    options = {"max_iter": 2} if name == "NGnet" else {}
    alone = distributed.fit(make(name), frame, "y", **options)
    with Client(cluster):
        together = distributed.fit(make(name), frame, "y", **options)
    np.testing.assert_equal(stored(alone), stored(together))


def test_a_bad_value_names_its_partition_and_leaves_the_model_alone(client):
    rows = table(300)
    model = make("NGnet").fit(rows[["a"]], rows.y)
    before = pickle.dumps(model)
    rows.loc[250, "b"] = np.inf
    with pytest.raises(ValueError, match="partition 2, feature 'b' is infinite in row 50"):
        distributed.fit(model, split(rows, [100, 200]), "y")
    assert pickle.dumps(model) == before


# The rest run on Dask's default scheduler.


def test_the_sample_is_bounded_and_uniform(monkeypatch):
    seen = []
    monkeypatch.setattr(
        streamrbf.RBFRegressor, "_fit_dataset", lambda _, data, *a: seen.append(data)
    )
    rows = pd.DataFrame({"x": np.arange(20_000.0), "y": 0.0})
    distributed.fit(make("RBF"), split(rows, [10, 10, 2000, 19_000]), "y")
    x = seen[0].at_hand.x[:, 0]
    assert len(np.unique(x)) == 1500 and seen[0].n_rows == 20_000
    assert np.histogram(x, 10, (0, 20_000))[0] == pytest.approx([150] * 10, abs=40)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_small_untidy_frame_gives_what_fit_gives(name):
    rows = table(400)
    rows.insert(0, "colour", np.repeat(["red", "green", None, "blue"], 100))
    rows["y"] += rows.colour.eq("blue")
    rows["id"], rows["empty"] = [f"row {n}" for n in rows.index], np.nan
    rows.loc[:150, "b"], rows.loc[7, "a"] = np.nan, 1e30
    model = make(name, categorical=["colour"], ignore=["id"])
    local = model.clone().fit(rows.drop(columns="y"), rows.y)
    distributed.fit(model, split(rows, [100, 100, 250]), ["y"])
    assert (model._input_names, model.target_name) == (local._input_names, "y")
    np.testing.assert_allclose(model.predict_many(rows), local.predict_many(rows), atol=1e-6)


def test_categories_too_rare_for_the_sample_have_their_effects(monkeypatch):
    (X, y), test, samples = raw.visits(12_000, n_shops=1500), raw.visits(4000, 9, 1500), []
    fit = streamrbf.Regressor._fit_dataset
    monkeypatch.setattr(
        streamrbf.Regressor, "_fit_dataset", lambda *a: (samples.append(a[1].at_hand), fit(*a))[1]
    )
    model = distributed.fit(streamrbf.Regressor(), split(X.assign(y=y), [4000, 9000]), "y")
    unsampled = ~test[0].shop.isin(X.shop[np.isin(y, samples[0].y)]).to_numpy()
    assert unsampled.sum() > 1000
    # The shops' levels alone have a deviation of 1.4.
    assert raw.error(model, test[0][unsampled], test[1][unsampled]) < 0.6


def test_what_a_worker_sends_does_not_grow_with_its_rows(monkeypatch):
    summarise, sizes = distributed._summarise_others, {}

    def measured(rows, *arguments):
        summary = summarise(rows, *arguments)
        sizes[rows.size] = max(sizes.get(rows.size, 0), len(pickle.dumps(summary)))
        return summary

    monkeypatch.setattr(distributed, "_summarise_others", measured)
    X, y = raw.visits(33_000)
    distributed.fit(streamrbf.Regressor(), split(X.assign(y=y), [3000]), "y")
    assert sizes[30_000] <= sizes[3000]


def test_a_wild_value_outside_the_sample_does_no_harm():
    rows, test = table(20_000), table(500, seed=1, noise=0)
    rows.loc[[5, 15_000], "y"], rows.loc[9000, "a"] = 1e30, -1e30
    model = distributed.fit(make("RBF"), dd.from_pandas(rows, npartitions=3), "y")
    assert np.sqrt(np.mean((model.predict_many(test) - test.y) ** 2)) < 0.05


@pytest.mark.parametrize(
    ("change", "target", "error", "message"),
    [
        (lambda rows: rows, "z", ValueError, r"among the columns \['b', 'a', 'y'\]"),
        (lambda rows: rows, [], ValueError, "among the columns"),
        (lambda rows: rows, ["y", "a"], ValueError, "several targets need a Multi"),
        (lambda rows: rows[:0], "y", ValueError, "at least one row"),
        (lambda rows: rows.assign(a="text"), "y", TypeError, "'a' must be numeric"),
        (lambda rows: rows.assign(y=rows.y.shift()), "y", ValueError, "'y' is NaN or missing"),
    ],
)
def test_bad_frames_are_refused(change, target, error, message):
    with pytest.raises(error, match=message):
        distributed.fit(make("RBF"), split(change(table(20)), [10]), target)


def test_bad_arguments_are_refused():
    frame = split(table(20), [10])
    with pytest.raises(TypeError, match="must be a Dask DataFrame"):
        distributed.fit(make("RBF"), table(20), "y")
    with pytest.raises(TypeError, match="must be a streamrbf model"):
        distributed.fit("rbf", frame, "y")
    with pytest.raises(TypeError, match="no option 'max_iter'"):
        distributed.fit(make("RBF"), frame, "y", max_iter=3)
    with pytest.raises(ValueError, match="max_iter must be an integer"):
        distributed.fit(make("NGnet"), frame, "y", max_iter=0)
    with pytest.raises(ValueError, match="the limit is 20,000"):
        distributed.fit(make("Kernel", budget=None), split(table(20_001), [10]), "y")


def test_a_missing_dask_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "dask", None)
    for name in "streamrbf.distributed", "streamrbf.distributed":
        monkeypatch.delitem(sys.modules, name, raising=False)
    with pytest.raises(ImportError, match="dask extra"):
        importlib.import_module("streamrbf.distributed")


@pytest.mark.parametrize(
    "make_frame",
    [
        lambda rows: dd.from_pandas(rows, 2),
        lambda rows: split(rows, [20]),
        lambda rows: dd.from_pandas(rows, 3).assign(c=lambda f: f.a + 1).drop(columns="b"),
        lambda rows: (f := dd.from_pandas(rows, 3))[f.a > -0.9][["flag", "y"]].repartition(
            npartitions=2
        ),
    ],
)
def test_columns_of_objects_are_not_turned_to_text(make_frame):
    rows = table(40).assign(flag=[True, False, None, True] * 10)
    frame = make_frame(rows.assign(y=(rows.a > 0).astype(object)))
    with distributed.dask.config.set(scheduler="synchronous"):
        assert distributed.fit(streamrbf.Classifier(), frame, "y").classes == (False, True)
        model = distributed.fit(make("NGnet"), frame, "y")
        assert "flag" in model.features
        assert model.n_rows == len(frame)


def test_partitions_may_spell_different_things_and_zones_are_kept():
    hours = pd.date_range("2024", periods=40, freq="h", tz="Asia/Tokyo")
    rows = pd.DataFrame({"at": hours, "code": ["7"] * 20 + ["x"] * 20, "y": hours.hour})
    with distributed.dask.config.set(scheduler="synchronous"):
        model = distributed.fit(streamrbf.Regressor(), split(rows, [20]), "y")
    in_utc = rows.assign(at=hours.tz_convert("UTC"))
    assert np.array_equal(*(model.predict_many(x, level=False) for x in (rows, in_utc)))
