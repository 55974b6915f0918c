"""FISTA (the supplement's Algorithm 1) with restart and an adaptive step, for any loss and penalty.

Each iteration takes one gradient, and no value of the loss: differences of gradients show the
curvature, and stay accurate in float32 long after differences of values are rounding noise.
"""

import math
from typing import NamedTuple

import numpy as np

from mrlr_cvx.engine.arrays import Floats, aligned_zeros, padded_width
from mrlr_cvx.engine.gradient import Columns, gradient
from mrlr_cvx.engine.jit import inline, kernel
from mrlr_cvx.engine.losses import Loss
from mrlr_cvx.engine.penalties import Penalty
from mrlr_cvx.engine.simd import DOUBLES, load, store, total, zero

_GROWTH = 1.2
_LONGEST_STEP = 1e12
# Runs from a warm start are short, so momentum skips its slow rise. Restart keeps that safe.
_LEAST_MOMENTUM = 0.9
# Multiply-adds in one call of the kernel. Between calls, Python can act on Ctrl-C.
_WORK_PER_CALL = 2e9


class _Iterates(NamedTuple):
    x: Floats  # The last prox point.
    y: Floats  # x plus momentum: where the gradient is taken.
    slope: Floats  # The gradient at y.
    next_x: Floats
    next_y: Floats
    next_slope: Floats


@inline
def _combine(out: Floats, a: float, first: Floats, b: float, second: Floats) -> None:
    """out = a · first + b · second"""
    for k in range(0, out.size, DOUBLES):
        store(out, 0, k, a * load(first, 0, k) + b * load(second, 0, k))


@inline
def _copy(out: Floats, source: Floats) -> None:
    for k in range(0, out.size, DOUBLES):
        store(out, 0, k, load(source, 0, k))


@inline
def _inner(a: Floats, b: Floats, c: Floats, d: Floats) -> float:
    """⟨a − b, c − d⟩"""
    sums = zero(a)
    for k in range(0, a.size, DOUBLES):
        sums += (load(a, 0, k) - load(b, 0, k)) * (load(c, 0, k) - load(d, 0, k))
    result: float = total(sums)
    return result


@inline
def _largest_move(a: Floats, b: Floats, units: Floats) -> float:
    """maxⱼ ‖aⱼ − bⱼ‖ / units[j]"""
    largest = 0.0
    for j in range(len(a)):
        squares = zero(a)
        for k in range(0, a.shape[1], DOUBLES):
            move = load(a, j, k) - load(b, j, k)
            squares += move * move
        largest = max(largest, total(squares) / units[j] ** 2)
    return math.sqrt(largest)


@kernel
def _iterate(
    X: Columns,
    loss: Loss,
    penalty: Penalty,
    iterates: _Iterates,
    units: Floats,
    target: float,
    budget: int,
    step: float,
    alpha: float,
) -> tuple[int, float, float, float]:
    x, y, slope, next_x, next_y, next_slope = iterates
    error = target * units.min()
    n_gradients = 0
    while True:
        _combine(next_x, 1.0, y, -step, slope)
        penalty.prox(next_x, step, error)
        residual = _largest_move(next_x, y, units) / step
        if residual <= target or n_gradients == budget:
            return n_gradients, residual, step, alpha

        if _inner(y, next_x, next_x, x) > 0.0:  # The momentum points uphill: restart.
            alpha = 1.0
        next_alpha = (1.0 + math.sqrt(1.0 + 4.0 * alpha**2)) / 2.0
        momentum = max((alpha - 1.0) / next_alpha, _LEAST_MOMENTUM) if alpha > 1.0 else 0.0
        _combine(next_y, 1.0 + momentum, next_x, -momentum, x)
        gradient(X, loss, next_y, next_slope)
        n_gradients += 1

        # Backtrack unless ⟨Δ∇f, Δy⟩ ≤ ‖Δy‖² / τ. The retry has no momentum, and for such a step
        # this inequality proves that the objective falls.
        bend = _inner(next_slope, slope, next_y, y)
        if step * bend > _inner(next_y, y, next_y, y):
            step, alpha = step / 2.0, 1.0
            continue
        step, alpha = min(_GROWTH * step, _LONGEST_STEP), next_alpha
        if bend > 0.0:  # ⟨Δ∇f, Δy⟩ / ‖Δ∇f‖² feels the steepest direction before it blows up.
            step = min(step, bend / _inner(next_slope, slope, next_slope, slope))
        _copy(x, next_x)
        _copy(y, next_y)
        _copy(slope, next_slope)


class Fista:
    """One run, which can be continued to a smaller target or in another precision.

    The residual is the largest row of the gradient mapping, ‖y − prox(y − τ∇f(y))‖ / τ, with
    row j measured in units[j]. It is zero exactly at a minimiser.
    """

    def __init__(self, start: Floats, penalty: Penalty, units: Floats, step: float) -> None:
        n_rows, self._n_outputs = start.shape
        buffers = aligned_zeros((6, n_rows, padded_width(self._n_outputs, np.float32)))
        buffers[:2, :, : self._n_outputs] = start
        self._iterates = _Iterates(*buffers)
        self._penalty, self._units = penalty, units
        self._columns: Columns | None = None
        self._alpha = 1.0
        self.step = step
        self.residual = math.inf

    @property
    def point(self) -> Floats:
        """The last prox point, so its zeros and ties are exact."""
        return self._iterates.next_x[:, : self._n_outputs].copy()

    def run(self, X: Columns, loss: Loss, target: float, max_iter: int) -> int:
        """Iterate until the residual is at most `target`. Returns the number of gradients."""
        n_gradients = 0
        if X is not self._columns:
            self._columns = X
            gradient(X, loss, self._iterates.y, self._iterates.slope)
            n_gradients = 1
        per_call = 1 + int(_WORK_PER_CALL / (X.z.shape[1] * (X.matrix.n_stored() + 1e4)))
        while True:
            budget = max(0, min(per_call, max_iter - n_gradients))
            used, self.residual, self.step, self._alpha = _iterate(
                X, loss, self._penalty, self._iterates, self._units,
                target, budget, self.step, self._alpha,
            )  # fmt: skip
            n_gradients += used
            if self.residual <= target or n_gradients >= max_iter:
                return n_gradients
