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
        for i in range(TILE):  # Each row is now proportional to pᵢ.
            weight, label = self.weights[block * TILE + i], self.labels[block * TILE + i]
            sums = zero(z)
            for k in range(0, z.shape[1], lanes(z)):
                sums += load(z, i, k)
            share = weight / total(sums)
            if label < self.first_coarse:
                for k in range(0, z.shape[1], lanes(z)):
                    store(z, i, k, share * load(z, i, k) - weight * load(self.targets, label, k))
            else:  # yᵢ is pᵢ, renormalised inside the set.
                inside = weight / row_product(z, i, self.targets, label)
                for k in range(0, z.shape[1], lanes(z)):
                    store(z, i, k, (share - inside * load(self.targets, label, k)) * load(z, i, k))


@with_methods
class WithOffset(NamedTuple):
    loss: Softmax
    offset: Floats

    def differentiate(self, block: int, z: Floats) -> None:
        for i in range(TILE):
            for k in range(0, z.shape[1], lanes(z)):
                store(z, i, k, load(z, i, k) + load(self.offset, block * TILE + i, k))
        self.loss.differentiate(block, z)
