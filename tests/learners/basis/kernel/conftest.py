import pytest

from tests.learners.basis.problems import fit, stream


@pytest.fixture(params=[fit, stream])
def learn(request):
    return request.param
