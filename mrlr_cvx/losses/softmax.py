"""The derivative of the multinomial loss, softmax(z) − y, on one block of rows.

Each helper works on one vector of rows: the columns of z from i on.
"""

from typing import NamedTuple

from mrlr_cvx.arrays import Floats
from mrlr_cvx.kernels.compilation import inline, with_methods
from mrlr_cvx.kernels.elementary import exp
from mrlr_cvx.kernels.vectors import Vector, indicator, lanes, load, maximum, store, zero

COARSE = -1.0  # The label of a row that is known only to be in a set.


@with_methods
class Softmax(NamedTuple):
    """Σᵢ weights[i] (logsumexp(zᵢ) − ⟨zᵢ, yᵢ⟩)

    With classes for labels, Y is empty, so no n × K array is kept. If the labels are coarse, a row
    of Y marks a set A, and its term is logsumexp(zᵢ) − logsumexp(zᵢ[A]).
    """

    n_classes: int
    labels: Floats
    Y: Floats  # Its blocks are laid end to end.
    is_coarse: bool
    weights: Floats

    def differentiate(self, block: int, z: Floats) -> None:
        for i in range(0, z.shape[1], lanes(z)):
            subtract_largest(self.n_classes, z, i)
            sums = exponentiate(self.n_classes, z, i)
            write_residuals(self, block, z, i, 1.0 / sums, z)


@with_methods
class WithOffset(NamedTuple):
    loss: Softmax
    offset: Floats

    def differentiate(self, block: int, z: Floats) -> None:
        offset = self.offset[block]
        for k in range(len(z)):
            for i in range(0, z.shape[1], lanes(z)):
                store(z, k, i, load(z, k, i) + load(offset, k, i))
        self.loss.differentiate(block, z)


@inline
def subtract_largest(n_classes: int, z: Floats, i: int) -> None:
    top = load(z, 0, i)
    for k in range(1, n_classes):
        top = maximum(top, load(z, k, i))
    for k in range(n_classes):
        store(z, k, i, load(z, k, i) - top)


@inline
def exponentiate(n_classes: int, z: Floats, i: int) -> Vector:
    """Returns the sum over the classes."""
    sums = zero(z)
    for k in range(n_classes):
        odds = exp(load(z, k, i))
        store(z, k, i, odds)
        sums += odds
    return sums


@inline
def target(loss: Softmax, block: int, k: int, i: int) -> Vector:
    """yᵢₖ"""
    if len(loss.Y):
        return load(loss.Y, block * loss.n_classes + k, i)
    return indicator(load(loss.labels, block, i), k)


@inline
def along_targets(loss: Softmax, block: int, z: Floats, i: int) -> Vector:
    """⟨zᵢ, yᵢ⟩"""
    sums = zero(z)
    for k in range(loss.n_classes):
        sums += target(loss, block, k, i) * load(z, k, i)
    return sums


@inline
def write_residuals(
    loss: Softmax, block: int, odds: Floats, i: int, factor: Vector, out: Floats
) -> None:
    """out = wᵢ (pᵢ − yᵢ), for p = factor · odds. A coarse yᵢ is pᵢ, renormalised inside its set."""
    weight, inside = load(loss.weights, block, i), factor
    if loss.is_coarse:
        inside = 1.0 / along_targets(loss, block, odds, i)
    for k in range(loss.n_classes):
        own, y = load(odds, k, i), target(loss, block, k, i)
        if loss.is_coarse:
            y *= inside * own
        store(out, k, i, weight * (factor * own - y))
