"""Input is read by shared code, so each test here runs on one class for each way of reading it.

These fixtures take the place of those that run over every class.
"""

import pytest

from streamrbf import MultiNGnetRegressor, NGnetRegressor, Regressor
from tests.conftest import name_of


@pytest.fixture(params=[Regressor, MultiNGnetRegressor], ids=name_of)
def model_class(request):
    """Raw rows with one target, and numbers alone with several."""
    return request.param


@pytest.fixture
def single_class():
    return Regressor


@pytest.fixture
def multi_class():
    return MultiNGnetRegressor


@pytest.fixture
def single_family_class():
    return NGnetRegressor


@pytest.fixture
def family_class():
    return NGnetRegressor
