"""Fixtures over every model class, so that a new family is tested as soon as it is listed."""

import gc

import pytest
from hypothesis import HealthCheck, Phase, settings

import streamrbf
from tests.support import CLASSES, EVERY_CLASS, FAMILY_CLASSES, MULTI, ROUTES, SINGLE

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=5,
    phases=[Phase.generate],  # shrinking a stream takes minutes
    # The fixtures hold classes, which no example changes.
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The longest test goes first. While one worker runs it, the other fills the compile cache."""
    items.sort(key=lambda item: not item.get_closest_marker("bounds"))


def name_of(model_class):
    return model_class.__name__


@pytest.fixture(params=EVERY_CLASS, ids=name_of)
def any_class(request):
    return request.param


@pytest.fixture(params=[*SINGLE, streamrbf.Classifier], ids=name_of)
def any_single_class(request):
    return request.param


@pytest.fixture(params=[*SINGLE, streamrbf.MultiRegressor], ids=name_of)
def distinct_class(request):
    """Every regressor's learners once, and several targets once: for the code around them."""
    return request.param


@pytest.fixture(params=[*SINGLE, streamrbf.MultiRegressor, streamrbf.Classifier], ids=name_of)
def any_distinct_class(request):
    return request.param


@pytest.fixture(params=CLASSES, ids=name_of)
def model_class(request):
    """The regressors."""
    return request.param


@pytest.fixture(params=SINGLE, ids=name_of)
def single_class(request):
    return request.param


@pytest.fixture(params=MULTI, ids=name_of)
def multi_class(request):
    return request.param


@pytest.fixture(params=FAMILY_CLASSES, ids=name_of)
def family_class(request):
    """One learner, and strict input."""
    return request.param


@pytest.fixture(params=[kind for kind in FAMILY_CLASSES if kind in SINGLE], ids=name_of)
def single_family_class(request):
    return request.param


@pytest.fixture(params=ROUTES)
def route(request):
    """The name of a method that learns."""
    return request.param


@pytest.fixture
def set_threads():
    yield streamrbf.set_threads
    streamrbf.set_threads(None)


@pytest.fixture(scope="module", autouse=True)
def freeze_what_lives_on():
    """Or every full collection would walk the million objects of Numba, pytest and the imports."""
    gc.collect()
    gc.freeze()
