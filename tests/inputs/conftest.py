"""Input is read by shared code, so each test here runs on one class for each way of reading it.

These fixtures take the place of those that run over every class.
"""

from streamrbf import MultiNGnetRegressor, NGnetRegressor, Regressor
from tests.conftest import each_of

# Raw rows with one target, and numbers alone with several.
model_class = each_of([Regressor, MultiNGnetRegressor])
single_class = each_of([Regressor])
multi_class = each_of([MultiNGnetRegressor])
family_class = each_of([NGnetRegressor])
single_family_class = each_of([NGnetRegressor])
