"""The derivative of the multinomial loss, softmax(z) − y, on one block of rows."""

from typing import NamedTuple

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.kernels.compilation import inline, with_methods
from mrlr_cvx.kernels.elementary import exp
from mrlr_cvx.kernels.vectors import TILE, lanes, largest, load, maximum, store, total, zero


@inline
def subtract_largest(z: Floats, i: int, padding: Floats) -> None:
    top = load(z, i, 0) + load(padding, 0, 0)
    for k in range(lanes(z), z.shape[1], lanes(z)):
        top = maximum(top, load(z, i, k) + load(padding, 0, k))
    shift = largest(top)
    for k in range(0, z.shape[1], lanes(z)):
        store(z, i, k, load(z, i, k) + load(padding, 0, k) - shift)


@inline
def exponentiate(z: Floats, i: int) -> None:
    for k in range(0, z.shape[1], lanes(z)):
        store(z, i, k, exp(load(z, i, k)))


@inline
def row_sum(z: Floats, i: int) -> float:
    sums = zero(z)
    for k in range(0, z.shape[1], lanes(z)):
        sums += load(z, i, k)
    result: float = total(sums)
    return result


@inline
def row_product(a: Floats, i: int, b: Floats, j: int) -> float:
    """⟨aᵢ, bⱼ⟩"""
    sums = zero(a)
    for k in range(0, a.shape[1], lanes(a)):
        sums += load(a, i, k) * load(b, j, k)
    result: float = total(sums)
    return result


@with_methods
class Softmax(NamedTuple):
    """Σᵢ weights[i] (logsumexp(zᵢ) − ⟨zᵢ, yᵢ⟩), where yᵢ = targets[labels[i]].

    With classes for labels, `targets` is the identity, so no n × K array is kept. From
    `first_coarse` on, a target marks a set A, and its term is logsumexp(zᵢ) − logsumexp(zᵢ[A]).
    """

    labels: Indices
    targets: Floats
    first_coarse: int
    weights: Floats
    padding: Floats  # One row: 0 for a class, and hugely negative where it only fills the vector.

    def differentiate(self, block: int, z: Floats) -> None:
        # Three short loops let the processor overlap rows; one long loop would not.
        for i in range(TILE):
            subtract_largest(z, i, self.padding)
        for i in range(TILE):
            exponentiate(z, i)
        self.to_residual(block, z)

    def to_residual(self, block: int, odds: Floats) -> None:
        """Replace rows proportional to pᵢ by wᵢ (pᵢ − yᵢ)."""
        for i in range(TILE):
            weight, label = self.weights[block * TILE + i], self.labels[block * TILE + i]
            share = weight / row_sum(odds, i)
            if label < self.first_coarse:
                for k in range(0, odds.shape[1], lanes(odds)):
                    target = weight * load(self.targets, label, k)
                    store(odds, i, k, share * load(odds, i, k) - target)
            else:  # yᵢ is pᵢ, renormalised inside the set.
                inside = weight / row_product(odds, i, self.targets, label)
                for k in range(0, odds.shape[1], lanes(odds)):
                    target = inside * load(self.targets, label, k)
                    store(odds, i, k, (share - target) * load(odds, i, k))


@with_methods
class WithOffset(NamedTuple):
    loss: Softmax
    offset: Floats

    def differentiate(self, block: int, z: Floats) -> None:
        for i in range(TILE):
            for k in range(0, z.shape[1], lanes(z)):
                store(z, i, k, load(z, i, k) + load(self.offset, block * TILE + i, k))
        self.loss.differentiate(block, z)
