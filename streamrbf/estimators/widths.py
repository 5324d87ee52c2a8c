"""Widths of a Gaussian, from what it should do at a distance."""

import math

from streamrbf.inputs import parameters


def half_height_width(distance: float) -> float:
    """The width at which a Gaussian falls to half its height at `distance`: Matlab's spread."""
    parameters.check("distance", distance, (parameters.POSITIVE,))
    return distance / math.sqrt(math.log(2.0))


def area_share_width(distance: float, share: float) -> float:
    """The width at which a Gaussian holds about `share` of its area within ±`distance`."""
    parameters.check("distance", distance, (parameters.POSITIVE,))
    parameters.check("share", share, (parameters.number("between 0 and 1", lambda q: 0 < q < 1),))
    return distance / math.sqrt(-math.log1p(-(share**2)))
