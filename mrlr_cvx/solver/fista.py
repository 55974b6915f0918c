"""FISTA (the supplement's Algorithm 1) with restart and an adaptive step, for any loss and penalty.

Each iteration takes one gradient, and no value of the loss: differences of gradients show the
curvature, and stay accurate in float32 long after differences of values are rounding noise.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats
from mrlr_cvx.design.selection import Selection
from mrlr_cvx.kernels.alignment import aligned_zeros, padded_width
from mrlr_cvx.kernels.compilation import inline, kernel
from mrlr_cvx.kernels.vectors import DOUBLES, load, store, total, zero
from mrlr_cvx.losses.blocks import Loss
from mrlr_cvx.penalties.multiresolution import Penalty
from mrlr_cvx.solver.centring import centred_intercept, plain_intercept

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
    centring: Floats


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
def _prox_step(penalty: Penalty, at: _Iterates, units: Floats, step: float, error: float) -> float:
    """x⁺ = prox(y − τ∇f(y)). Returns the residual."""
    _combine(at.next_x, 1.0, at.y, -step, at.slope)
    penalty.prox(at.next_x, step, error)
    return _largest_move(at.next_x, at.y, units) / step


@kernel
def _add_momentum(at: _Iterates, alpha: float) -> float:
    """y⁺ = x⁺ + (α − 1) / α⁺ · (x⁺ − x). Returns α⁺."""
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
    if step * bend > _inner(at.next_y, at.y, at.next_y, at.y):
        return step / 2.0, 1.0
    step = min(_GROWTH * step, _LONGEST_STEP)
    if bend > 0.0:  # ⟨Δ∇f, Δy⟩ / ‖Δ∇f‖² feels the steepest direction before it blows up.
        step = min(step, bend / _inner(at.next_slope, at.slope, at.next_slope, at.slope))
    _copy(at.x, at.next_x)
    _copy(at.y, at.next_y)
    _copy(at.slope, at.next_slope)
    return step, alpha


def _loop(
    X: Any,
    loss: Any,
    penalty: Penalty,
    at: _Iterates,
    units: Floats,
    target: float,
    prox_error: float,
    budget: int,
    step: float,
    alpha: float,
) -> tuple[int, float, float, float]:
    """Compiled for one thread, and run by Python where X is shared among several."""
    n_gradients = 0
    while True:
        residual = _prox_step(penalty, at, units, step, prox_error)
        if residual <= target or n_gradients == budget:
            return n_gradients, residual, step, alpha
        alpha = _add_momentum(at, alpha)
        X.gradient(loss, at.centring, at.next_y, at.next_slope)
        n_gradients += 1
        step, alpha = _accept_or_backtrack(at, step, alpha)


_compiled_loop = kernel(_loop)


class Fista:
    """One run, which can be continued to a smaller target or in another precision.

    The residual is the largest row of the gradient mapping, ‖y − prox(y − τ∇f(y))‖ / τ, with
    row j measured in units[j]. It is zero exactly at a minimiser.
    """

    def __init__(
        self, start: Floats, penalty: Penalty, centring: Floats, units: Floats, step: float
    ) -> None:
        n_rows, n_outputs = start.shape
        buffers = aligned_zeros((7, n_rows, padded_width(n_outputs, np.float32)))
        buffers[:2, :, :n_outputs] = start
        buffers[:2, -1, :n_outputs] = centred_intercept(start, centring)
        buffers[-1, :, :n_outputs] = centring
        self._at = _Iterates(*buffers)
        self._penalty, self._centring, self._units = penalty, centring, units
        self._loss: Loss | None = None  # The one that gave the slope at y.
        self._alpha = 1.0
        self.step = step
        self.residual = math.inf

    @property
    def point(self) -> Floats:
        """The last prox point, so its zeros and ties are exact."""
        point = self._at.next_x[:, : self._centring.shape[1]].copy()
        point[-1] = plain_intercept(point, self._centring)
        return point

    def run(self, X: Selection, losses: Sequence[Loss], target: float, max_iter: int) -> int:
        """Iterate until the residual is at most `target`. Returns the number of gradients."""
        at, n_gradients = self._at, 0
        if losses[0] is not self._loss:
            self._loss, n_gradients = losses[0], 1
            X.gradient(losses, at.centring, at.y, at.slope)
        loop, smooth = (
            (_loop, (X, losses)) if len(losses) > 1 else (_compiled_loop, (*X.shards, *losses))
        )
        per_call = 1 + int(_WORK_PER_CALL / (X.work + 1e5))
        while True:
            budget = max(0, min(per_call, max_iter - n_gradients))
            used, self.residual, self.step, self._alpha = loop(
                smooth[0], smooth[1], self._penalty, at, self._units,
                target, target * self._units.min(), budget, self.step, self._alpha,
            )  # fmt: skip
            n_gradients += used
            if self.residual <= target or n_gradients >= max_iter:
                return n_gradients
