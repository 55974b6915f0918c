"""FISTA (the supplement's Algorithm 1) with restart and an adaptive step, for any loss and penalty.

Each iteration takes one gradient, and no value of the loss: differences of gradients show the
curvature, and stay accurate in float32 long after differences of values are rounding noise.

A long run may give each coefficient its own step, τ / M, for a metric M ≥ 1. The prox has a closed
form only for one step a row. But with the subgradient s of h that the last prox found, the step

    x⁺ = prox(η),  η = y − τ (∇f(y) + s) / M + τ s,  s⁺ = (η − x⁺) / τ

stands still only where ∇f + s = 0. For M = 1, s cancels, and it is the step of Algorithm 1.
"""

import math
from typing import NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats
from mrlr_cvx.design.selection import CalledSmooth, Smooth
from mrlr_cvx.kernels.alignment import aligned_zeros, padded_width
from mrlr_cvx.kernels.compilation import kernel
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
    violation: Floats  # ∇f(y) + s
    metric: Floats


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
        _step_downhill(at, step)  # η = y − τ ∇f(y), if M = 1
        h.prox(at.next_x, step, stop.prox_error)  # x⁺ = argmin ½‖x − η‖² + τ h(x)
        residual = _largest_violation(at, step, stop.units)  # ‖y − x⁺‖ / τ, if M = 1
        alpha = _add_momentum(at, alpha)  # y⁺ = x⁺ + (α − 1) / α⁺ · (x⁺ − x)
        if residual <= stop.target or n_gradients >= stop.n_gradients:
            return n_gradients, residual, step, alpha


_compiled_loop = kernel(_loop)


@kernel
def _step_downhill(at: _Iterates, step: float) -> None:
    """η = y − τ (∇f(y) − v), which keeps v = (1 − 1 / M) (∇f(y) + s) of the violation for later."""
    for k in range(0, at.x.size, DOUBLES):
        kept = (1.0 - 1.0 / load(at.metric, 0, k)) * load(at.violation, 0, k)
        store(at.violation, 0, k, kept)
        store(at.next_x, 0, k, load(at.y, 0, k) - step * (load(at.slope, 0, k) - kept))


@kernel
def _largest_violation(at: _Iterates, step: float, units: Floats) -> float:
    """maxⱼ ‖∇f(y)ⱼ + s⁺ⱼ‖ / units[j], where ∇f(y) + s⁺ = v + (y − x⁺) / τ"""
    largest, inverse_step = 0.0, 1.0 / step
    for j in range(len(units)):
        squares = zero(units)
        for k in range(0, at.x.shape[1], DOUBLES):
            move = load(at.y, j, k) - load(at.next_x, j, k)
            violation = load(at.violation, j, k) + inverse_step * move
            store(at.violation, j, k, violation)
            squares += violation * violation
        largest = max(largest, total(squares) / units[j] ** 2)
    return math.sqrt(largest)


@kernel
def _add_momentum(at: _Iterates, alpha: float) -> float:
    """Returns α⁺."""
    uphill = zero(at.x)  # ⟨y − x⁺, M (x⁺ − x)⟩
    for k in range(0, at.x.size, DOUBLES):
        x = load(at.next_x, 0, k)
        uphill += (load(at.y, 0, k) - x) * load(at.metric, 0, k) * (x - load(at.x, 0, k))
    if total(uphill) > 0.0:  # Restart.
        alpha = 1.0
    next_alpha = (1.0 + math.sqrt(1.0 + 4.0 * alpha * alpha)) / 2.0
    momentum = max((alpha - 1.0) / next_alpha, _LEAST_MOMENTUM) if alpha > 1.0 else 0.0
    for k in range(0, at.x.size, DOUBLES):
        x = load(at.next_x, 0, k)
        store(at.next_y, 0, k, x + momentum * (x - load(at.x, 0, k)))
    return next_alpha


@kernel
def _accept_or_backtrack(at: _Iterates, step: float, alpha: float) -> tuple[float, float]:
    """Accept if ⟨Δ∇f, Δy⟩ ≤ ⟨Δy, M Δy⟩ / τ. Returns the next τ and α.

    A retry has no momentum. For such a step and M = 1, the inequality proves that f + h falls.
    """
    bends = moves = changes = zero(at.x)
    for k in range(0, at.x.size, DOUBLES):
        move, metric = load(at.next_y, 0, k) - load(at.y, 0, k), load(at.metric, 0, k)
        change = load(at.next_slope, 0, k) - load(at.slope, 0, k)
        bends += change * move
        moves += move * move * metric
        changes += change * change / metric
    bend, moved = total(bends), total(moves)
    if not -math.inf < step * bend <= moved:  # Or it overflowed.
        return max(step / 2.0, _SHORTEST_STEP), 1.0
    has_moved = 1.0 if moved > 0.0 else 0.0  # A run starts with y⁺ = y, and with s = −∇f(y).
    if has_moved:
        step = min(_GROWTH * step, _LONGEST_STEP)
    if bend > 0.0:  # ⟨Δ∇f, Δy⟩ / ‖Δ∇f‖² feels the steepest direction before it blows up.
        step = min(step, bend / total(changes))
    for k in range(0, at.x.size, DOUBLES):
        change = load(at.next_slope, 0, k) - load(at.slope, 0, k)
        store(at.violation, 0, k, load(at.violation, 0, k) + has_moved * change)
        store(at.x, 0, k, load(at.next_x, 0, k))
        store(at.y, 0, k, load(at.next_y, 0, k))
        store(at.slope, 0, k, load(at.next_slope, 0, k))
    return step, alpha


class Fista:
    """One run, which can be continued to a smaller target or in another precision.

    The residual is the largest row of ∇f(y) + s⁺, with row j measured in units[j]. For M = 1,
    that is the gradient mapping, (y − prox(y − τ∇f(y))) / τ. It is zero exactly at a minimiser.
    """

    def __init__(
        self, smooth: Smooth, penalty: Prox, start: Floats, units: Floats, step: float
    ) -> None:
        n_rows, self._n_outputs = start.shape
        buffers = aligned_zeros((8, n_rows, padded_width(self._n_outputs, np.float32)))
        self._at, self._penalty, self._units = _Iterates(*buffers), penalty, units
        self._at.next_x[:, : self._n_outputs] = start
        self._at.metric[:] = 1.0
        self._least_unit = float(units.min())
        self.step, self.residual = step, math.inf
        self.continue_with(smooth)

    def use_metric(self, metric: Floats) -> None:
        """M for the first rows."""
        self._at.metric[: len(metric), : self._n_outputs] = metric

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
        stop = _Stop(target, self._units, target * self._least_unit, max_iter)
        used, self.residual, self.step, self._alpha = loop(
            f, h, self._at, stop, self.step, self._alpha
        )
        return used
