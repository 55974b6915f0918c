"""The certificate's passes over P, the n × K matrix of fitted probabilities, in float64."""

import math
from typing import NamedTuple

from mrlr_cvx.engine.arrays import Floats
from mrlr_cvx.engine.elementary import log
from mrlr_cvx.engine.jit import kernel, with_methods
from mrlr_cvx.engine.losses import Multinomial, exponentiate, row_product, row_sum, subtract_largest
from mrlr_cvx.engine.simd import DOUBLES, TILE, load, store, total, zero


@kernel
def exponentiate_predictor(loss: Multinomial, z: Floats) -> float:
    """Replace each zᵢ by eᵢ = exp(zᵢ − max zᵢ). Returns the loss less Σᵢ wᵢ log Σₖ eᵢₖ."""
    shortfall = 0.0
    for first in range(0, len(z), TILE):
        for i in range(first, first + TILE):
            subtract_largest(z, i, loss.padding)
        for i in range(first, first + TILE):
            label = loss.labels[i]
            if label < loss.first_coarse:
                shortfall -= loss.weights[i] * row_product(z, i, loss.targets, label)
            exponentiate(z, i)
            if label >= loss.first_coarse:
                shortfall -= loss.weights[i] * math.log(row_product(z, i, loss.targets, label))
    return shortfall


@kernel
def tilt(loss: Multinomial, P: Floats, factors: Floats, totals: Floats, excess: Floats) -> None:
    """Multiply P's columns by factors[0] and normalise its rows.

    Each row's divisor is multiplied into `totals`, and excess[0] becomes Σᵢ wᵢ (pᵢ − yᵢ).
    """
    for k in range(0, P.shape[1], DOUBLES):
        store(excess, 0, k, zero(P))
    for first in range(0, len(P), TILE):
        for i in range(first, first + TILE):
            for k in range(0, P.shape[1], DOUBLES):
                store(P, i, k, load(P, i, k) * load(factors, 0, k))
            divisor = row_sum(P, i)
            totals[i] *= divisor
            for k in range(0, P.shape[1], DOUBLES):
                store(P, i, k, load(P, i, k) * (1.0 / divisor))
        for k in range(0, P.shape[1], DOUBLES):
            sums = zero(P)
            for i in range(first, first + TILE):
                sums += loss.weights[i] * (load(P, i, k) - load(loss.targets, loss.labels[i], k))
            store(excess, 0, k, load(excess, 0, k) + sums)


@kernel
def add_second_moments(loss: Multinomial, P: Floats, out: Floats) -> None:
    """out += Σᵢ wᵢ pᵢ pᵢᵀ"""
    for first in range(0, len(P), TILE):
        for row in range(len(out)):
            for k in range(0, P.shape[1], DOUBLES):
                sums = zero(P)
                for i in range(first, first + TILE):
                    sums += (loss.weights[i] * P[i, row]) * load(P, i, k)
                store(out, row, k, load(out, row, k) + sums)


@with_methods
class Residual(NamedTuple):
    """wᵢ (pᵢ − yᵢ), for probabilities that are already known."""

    loss: Multinomial
    P: Floats

    def differentiate(self, block: int, z: Floats) -> None:
        for i in range(TILE):
            for k in range(0, z.shape[1], DOUBLES):
                store(z, i, k, load(self.P, block * TILE + i, k))
        self.loss.to_residual(block, z)


@kernel
def dual_value(loss: Multinomial, P: Floats, s: float) -> float:
    """−Σᵢ wᵢ ⟨tᵢ, log tᵢ⟩ for T = Y + s (P − Y)"""
    sums = zero(P)
    for i in range(len(P)):
        for k in range(0, P.shape[1], DOUBLES):
            t = (1.0 - s) * load(loss.targets, loss.labels[i], k) + s * load(P, i, k)
            sums -= loss.weights[i] * t * log(t)
    result: float = total(sums)
    return result
