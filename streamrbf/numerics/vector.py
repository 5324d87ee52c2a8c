"""Elementary functions and small loops in `Lanes`. Numba's own `exp` and `log` are scalar."""

from __future__ import annotations

import math

from streamrbf.numerics import lanes
from streamrbf.numerics.compile.jit import inlined
from streamrbf.numerics.lanes import Lanes, fma, load, store
from streamrbf.numerics.state import Array

_LN2 = math.log(2.0)
_LN2_HIGH = math.floor(_LN2 * 2**32) / 2**32  # short enough that whole multiples are exact
_LN2_LOW = 1.9082149292705877e-10  # ln 2 less the above
_WHOLE = 2.0**52  # from here on a float's mantissa counts whole numbers
_BIAS = 1023.0
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13))
_LOG_SERIES = tuple(2 / (2 * n + 1) for n in range(10))

# e^−150 is zero for every purpose here, and products of a few such values are never subnormal.
LOWEST_EXPONENT = -150.0
_LOWEST_SINGLE_EXPONENT, _WHOLE_SINGLE, _SINGLE_BIAS = -25.0, 2.0**23, 127.0


@inlined
def exp(x: Lanes) -> Lanes:
    """e^x to rounding error for x ≤ 700, with x raised to `LOWEST_EXPONENT`."""
    x = lanes.maximum(x, LOWEST_EXPONENT)
    biased = fma(x, 1 / _LN2, _WHOLE + _BIAS)
    doublings = biased - (_WHOLE + _BIAS)
    r = fma(doublings, -_LN2_LOW, fma(doublings, -_LN2_HIGH, x))
    # Even and odd terms are summed apart, which halves the chain of dependent operations.
    c, square = _EXP_SERIES, r * r
    even = fma(fma(fma(fma(c[12], square, c[10]), square, c[8]), square, c[6]), square, c[4])
    odd = fma(fma(fma(fma(c[11], square, c[9]), square, c[7]), square, c[5]), square, c[3])
    series = fma(fma(odd, r, fma(even, square, c[2])), square, r) + 1.0
    return series * lanes.mantissa_to_exponent(biased)


@inlined
def single_exp(x: Lanes) -> Lanes:
    """As `exp`, in single precision, for x ≤ 80."""
    x = lanes.maximum(x, _LOWEST_SINGLE_EXPONENT)
    biased = fma(x, 1 / _LN2, _WHOLE_SINGLE + _SINGLE_BIAS)
    c, r = _EXP_SERIES, fma(biased - (_WHOLE_SINGLE + _SINGLE_BIAS), -_LN2, x)
    series = fma(fma(fma(fma(fma(fma(c[6], r, c[5]), r, c[4]), r, c[3]), r, c[2]), r, 1.0), r, 1.0)
    return series * lanes.mantissa_to_exponent(biased)


@inlined
def log(x: Lanes) -> Lanes:
    """ln x to rounding error, for 1e-300 ≤ x ≤ 1e300."""
    biased = lanes.bitwise_or(lanes.exponent_to_mantissa(x * math.sqrt(2.0)), _WHOLE)
    doublings = biased - (_WHOLE + _BIAS)
    near_one = x * lanes.mantissa_to_exponent((_WHOLE + _BIAS) - doublings)
    r = (near_one - 1.0) / (near_one + 1.0)
    c, square = _LOG_SERIES, r * r
    fourth = square * square
    even = fma(fma(fma(fma(c[8], fourth, c[6]), fourth, c[4]), fourth, c[2]), fourth, c[0])
    odd = fma(fma(fma(fma(c[9], fourth, c[7]), fourth, c[5]), fourth, c[3]), fourth, c[1])
    return fma(doublings, _LN2, r * fma(odd, square, even))


@inlined
def dot(a: Array, b: Array, length: int) -> float:
    """The dot product of two padded rows, over the whole `Lanes` that cover `length` entries."""
    products = lanes.zeros(a)
    for start in range(0, length, lanes.width(a)):
        products = fma(load(a, start), load(b, start), products)
    return lanes.total(products)


@inlined
def add_scaled(target: Array, scale: float, source: Array, length: int) -> None:
    """target += scale·source, for padded rows, over the whole `Lanes` that cover `length`."""
    for start in range(0, length, lanes.width(target)):
        store(target, start, fma(scale, load(source, start), load(target, start)))


@inlined
def copy(target: Array, source: Array) -> None:
    """Fill the front of `target`. Slice assignment would allocate, in case the two overlap."""
    for index in range(len(source)):
        target[index] = source[index]


@inlined
def copy_padded(target: Array, source: Array) -> None:
    """As `copy`, for padded rows."""
    for start in range(0, len(source), lanes.width(source)):
        store(target, start, load(source, start))


@inlined
def clip(value: float, lowest: float, highest: float) -> float:
    return min(max(value, lowest), highest)
