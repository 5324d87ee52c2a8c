"""Fixtures over every model class, so that a new family is tested as soon as it is listed."""

import gc

import pytest
from hypothesis import HealthCheck, Phase, settings

import streamrbf
from streamrbf import Classifier, MultiRegressor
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


def each_of(classes):
    """A fixture that runs its test once for each of these classes."""

    @pytest.fixture(params=classes, ids=lambda kind: kind.__name__)
    def fixture(request):
        return request.param

    return fixture


any_class = each_of(EVERY_CLASS)
any_single_class = each_of([*SINGLE, Classifier])
model_class = each_of(CLASSES)  # the regressors
single_class = each_of(SINGLE)
multi_class = each_of(MULTI)
family_class = each_of(FAMILY_CLASSES)  # one learner, and strict input
single_family_class = each_of([kind for kind in FAMILY_CLASSES if kind in SINGLE])
# For the code around the learners, which needs several targets only once.
distinct_class = each_of([*SINGLE, MultiRegressor])
any_distinct_class = each_of([*SINGLE, MultiRegressor, Classifier])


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
