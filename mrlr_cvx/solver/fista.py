"""FISTA (the supplement's Algorithm 1) with restart and an adaptive step, for any loss and penalty.

Each iteration takes one gradient, and no value of the loss: differences of gradients show the
curvature, and stay accurate in float32 long after differences of values are rounding noise.
"""

import math
from typing import NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats
from mrlr_cvx.design.selection import CalledSmooth, Smooth
from mrlr_cvx.kernels.alignment import aligned_zeros, padded_width
from mrlr_cvx.kernels.compilation import inline, kernel
from mrlr_cvx.kernels.vectors import DOUBLES, load, store, total, zero
from mrlr_cvx.penalties.base import Called, Prox

_GROWTH = 1.2
_SHORTEST_STEP, _LONGEST_STEP = 1e-300, 1e12
# Runs from a warm start are short, so momentum skips its slow rise. Restart keeps that safe.
_LEAST_MOMENTUM = 0.9


class _Iterates(NamedTuple):
    x: Floats  # The last prox point.
    y: Floats  # x plus momentum: where the gradient is taken.
    slope: Floats  # The gradient at y.
    next_x: Floats
    next_y: Floats
    next_slope: Floats


class _Stop(NamedTuple):
    target: float  # For the residual.
    units: Floats
    prox_error: float
    n_gradients: int


def _loop(
    f: Smooth, h: Prox, at: _Iterates, stop: _Stop, step: float, alpha: float
) -> tuple[int, float, float, float]:
    """Minimise f + h. It is compiled if both are, and otherwise Python runs it as it stands."""
    n_gradients = 0
    while True:
        f.gradient(at.next_y, at.next_slope)  # ∇f(y⁺)
        n_gradients += 1
        step, alpha = _accept_or_backtrack(at, step, alpha)  # (x, y) = (x⁺, y⁺), or τ = τ / 2
        _step_downhill(at, step)  # η = y − τ ∇f(y)
        h.prox(at.next_x, step, stop.prox_error)  # x⁺ = argmin ½‖x − η‖² + τ h(x)
        residual = _largest_move(at, stop.units) / step  # ‖y − x⁺‖ / τ
        alpha = _add_momentum(at, alpha)  # y⁺ = x⁺ + (α − 1) / α⁺ · (x⁺ − x)
        if residual <= stop.target or n_gradients >= stop.n_gradients:
            return n_gradients, residual, step, alpha


_compiled_loop = kernel(_loop)


@inline
def _combine(out: Floats, a: float, first: Floats, b: float, second: Floats) -> None:
    """out = a · first + b · second"""
    for k in range(0, out.size, DOUBLES):
        store(out, 0, k, a * load(first, 0, k) + b * load(second, 0, k))


@inline
def _inner(a: Floats, b: Floats, c: Floats, d: Floats) -> float:
    """⟨a − b, c − d⟩"""
    sums = zero(a)
    for k in range(0, a.size, DOUBLES):
        sums += (load(a, 0, k) - load(b, 0, k)) * (load(c, 0, k) - load(d, 0, k))
    result: float = total(sums)
    return result


@kernel
def _largest_move(at: _Iterates, units: Floats) -> float:
    """maxⱼ ‖x⁺ⱼ − yⱼ‖ / units[j]"""
    a, b, largest = at.next_x, at.y, 0.0
    for j in range(len(a)):
        squares = zero(a)
        for k in range(0, a.shape[1], DOUBLES):
            move = load(a, j, k) - load(b, j, k)
            squares += move * move
        largest = max(largest, total(squares) / units[j] ** 2)
    return math.sqrt(largest)


@kernel
def _step_downhill(at: _Iterates, step: float) -> None:
    _combine(at.next_x, 1.0, at.y, -step, at.slope)


@kernel
def _add_momentum(at: _Iterates, alpha: float) -> float:
    """Returns α⁺."""
    if _inner(at.y, at.next_x, at.next_x, at.x) > 0.0:  # The momentum points uphill: restart.
        alpha = 1.0
    next_alpha = (1.0 + math.sqrt(1.0 + 4.0 * alpha**2)) / 2.0
    momentum = max((alpha - 1.0) / next_alpha, _LEAST_MOMENTUM) if alpha > 1.0 else 0.0
    _combine(at.next_y, 1.0 + momentum, at.next_x, -momentum, at.x)
    return next_alpha


@kernel
def _accept_or_backtrack(at: _Iterates, step: float, alpha: float) -> tuple[float, float]:
    """Accept if ⟨Δ∇f, Δy⟩ ≤ ‖Δy‖² / τ. Returns the next τ and α.

    A retry has no momentum, and for such a step the inequality proves that the objective falls.
    """
    bend = _inner(at.next_slope, at.slope, at.next_y, at.y)
    moved = _inner(at.next_y, at.y, at.next_y, at.y)
    if not -math.inf < step * bend <= moved:  # Or it overflowed.
        return max(step / 2.0, _SHORTEST_STEP), 1.0
    if moved > 0.0:  # A run starts with y⁺ = y.
        step = min(_GROWTH * step, _LONGEST_STEP)
    if bend > 0.0:  # ⟨Δ∇f, Δy⟩ / ‖Δ∇f‖² feels the steepest direction before it blows up.
        step = min(step, bend / _inner(at.next_slope, at.slope, at.next_slope, at.slope))
    for k in range(0, at.x.size, DOUBLES):
        store(at.x, 0, k, load(at.next_x, 0, k))
        store(at.y, 0, k, load(at.next_y, 0, k))
        store(at.slope, 0, k, load(at.next_slope, 0, k))
    return step, alpha


class Fista:
    """One run, which can be continued to a smaller target or in another precision.

    The residual is the largest row of the gradient mapping, ‖y − prox(y − τ∇f(y))‖ / τ, with
    row j measured in units[j]. It is zero exactly at a minimiser.
    """

    def __init__(
        self, smooth: Smooth, penalty: Prox, start: Floats, units: Floats, step: float
    ) -> None:
        n_rows, self._n_outputs = start.shape
        buffers = aligned_zeros((6, n_rows, padded_width(self._n_outputs, np.float32)))
        self._at, self._penalty, self._units = _Iterates(*buffers), penalty, units
        self._at.next_x[:, : self._n_outputs] = start
        self.least_unit = float(units.min())
        self.step, self.residual = step, math.inf
        self.continue_with(smooth)

    def continue_with(self, smooth: Smooth) -> None:
        """The same function, in another precision, from the last prox point."""
        self.smooth, self._alpha, at = smooth, 1.0, self._at
        at.y[:] = at.next_y[:] = at.next_x

    @property
    def point(self) -> Floats:
        """The last prox point, so its zeros and ties are exact."""
        return self._at.next_x[:, : self._n_outputs].copy()

    def run(self, target: float, max_iter: int) -> int:
        """Iterate until the residual is at most `target`. Returns the number of gradients."""
        f, h, loop = self.smooth, self._penalty, _compiled_loop
        if not (isinstance(f, tuple) and isinstance(h, tuple)):
            f, h, loop = CalledSmooth(f), Called(h), _loop
        stop = _Stop(target, self._units, target * self.least_unit, max_iter)
        used, self.residual, self.step, self._alpha = loop(
            f, h, self._at, stop, self.step, self._alpha
        )
        return used
