"""exp and log of a vector, by series: the library versions go one lane at a time."""

import math
from typing import Any

from numba.extending import overload

from mrlr_cvx.kernels.compilation import INLINED, inline
from mrlr_cvx.kernels.vectors import Vector, binary_exponent, maximum, nearest_integer, power_of_two

_LN2 = math.log(2.0)
# ln 2 in two parts. The first has so few digits that its multiples are exact.
_LN2_HEAD, _LN2_TAIL = 0.693359375, -2.1219444005469058e-4
_ATANH_SERIES = tuple(2.0 / power for power in range(21, 0, -2))


@inline
def _polynomial(coefficients: tuple[float, ...], x: Vector) -> Vector:
    """Horner's rule, from the highest power down."""
    value = coefficients[0] * x + coefficients[1]
    for index in range(2, len(coefficients)):
        value = value * x + coefficients[index]
    return value


def exp(x: Vector) -> Vector:
    """eˣ for x ≤ 0, floored far below rounding error so that no product turns subnormal."""
    raise TypeError("Only kernels can call exp on a vector.")


def _exp_in_precision(x: Any) -> Any:
    floor, degree = (-40.0, 7) if x.dtype.bitwidth == 32 else (-300.0, 13)
    series = tuple(1.0 / math.factorial(power) for power in range(degree, -1, -1))

    def implementation(x: Any) -> Any:
        # eˣ = 2ⁿ eʳ with |r| ≤ ln(2) / 2
        x = maximum(x, floor)
        n = nearest_integer(x * (1.0 / _LN2))
        return power_of_two(n) * _polynomial(series, x - n * _LN2_HEAD - n * _LN2_TAIL)

    return implementation


overload(exp, jit_options=INLINED)(_exp_in_precision)


@inline
def log(x: Vector) -> Vector:
    """ln x for float64, with x floored at 1e-300 so that 0 log 0 = 0."""
    # x = 2ⁿ m with m near 1, and ln m = 2 atanh((m − 1) / (m + 1))
    x = maximum(x, 1e-300)
    n = binary_exponent(x * math.sqrt(2.0))
    m = x * power_of_two(0.0 - n)
    u = (m - 1.0) / (m + 1.0)
    return n * _LN2 + u * _polynomial(_ATANH_SERIES, u * u)
