"""The certificate's passes over P, the n × K matrix of fitted probabilities, in float64."""

import math
from typing import NamedTuple

from mrlr_cvx.arrays import Floats
from mrlr_cvx.kernels.compilation import kernel, with_methods
from mrlr_cvx.kernels.elementary import log
from mrlr_cvx.kernels.vectors import (
    DOUBLES,
    HELD,
    TILE,
    at,
    load,
    maximum,
    registers,
    store,
    total,
    zero,
)
from mrlr_cvx.losses.softmax import Softmax, exponentiate, row_product, subtract_largest


@kernel
def exponentiate_predictor(loss: Softmax, z: Floats) -> float:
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
def tilt(loss: Softmax, P: Floats, factors: Floats, divisors: Floats, excess: Floats) -> None:
    """Multiply P's columns by factors[0], and divide each row by its new sum.

    `divisors` are multiplied by those sums, and Σᵢ wᵢ (pᵢ − yᵢ) is added to excess[0].
    """
    inverses = registers(P)
    for first in range(0, len(P), HELD):
        for i in range(first, first + HELD):
            divisor = row_product(P, i, factors, 0)
            divisors[i] *= divisor
            inverses[i - first] = zero(P) + 1.0 / divisor
        for k in range(0, P.shape[1], DOUBLES):
            sums = zero(P)
            for i in range(first, first + HELD):
                p = load(P, i, k) * load(factors, 0, k) * inverses[i - first]
                store(P, i, k, p)
                sums += loss.weights[i] * (p - load(loss.targets, loss.labels[i], k))
            store(excess, 0, k, load(excess, 0, k) + sums)


@kernel
def second_moments(weights: Floats, P: Floats, out: Floats) -> None:
    """out += Σᵢ wᵢ pᵢ pᵢᵀ"""
    weighted = registers(P)
    for first in range(0, len(P), HELD):
        for k in range(0, P.shape[1], DOUBLES):
            for i in range(HELD):
                weighted[i] = at(weights, (first + i,)) * load(P, first + i, k)
            for row in range(len(out)):
                sums = load(out, row, k)
                for i in range(HELD):
                    sums += at(P, (first + i, row)) * weighted[i]
                store(out, row, k, sums)


@kernel
def add_hessian_product(weights: Floats, P: Floats, v: Floats, out: Floats) -> None:
    """For H = Σᵢ wᵢ (diag pᵢ − pᵢpᵢᵀ), add H v[0] to out[0], and H's diagonal to out[1]."""
    for i in range(len(P)):
        mean = row_product(P, i, v, 0)
        for k in range(0, P.shape[1], DOUBLES):
            p = load(P, i, k)
            store(out, 0, k, load(out, 0, k) + weights[i] * p * (load(v, 0, k) - mean))
            store(out, 1, k, load(out, 1, k) + weights[i] * p * (1.0 - p))


@with_methods
class Derivatives(NamedTuple):
    """wᵢ (pᵢ − yᵢ), or with order 2, wᵢ pᵢₖ (1 − pᵢₖ), the diagonal of the Hessian in z.

    They are worked out in float64, whatever the precision of z.
    """

    loss: Softmax
    P: Floats
    order: int

    def write(self, block: int, z: Floats) -> None:
        loss, P, order = self
        for i in range(TILE):
            row = block * TILE + i
            weight, label = loss.weights[row], loss.labels[row]
            is_coarse = label >= loss.first_coarse
            inside = row_product(P, row, loss.targets, label) if is_coarse else 1.0
            for k in range(0, P.shape[1], DOUBLES):
                p, y = load(P, row, k), load(loss.targets, label, k)
                if is_coarse:  # yᵢ is pᵢ, renormalised inside the set.
                    y = y * p / inside
                # The floor keeps float32 clear of subnormal numbers.
                store(z, i, k, weight * (p - y if order == 1 else maximum(p * (1.0 - p), 1e-12)))


@kernel
def dual_value(loss: Softmax, P: Floats, s: float) -> float:
    """−Σᵢ wᵢ ⟨tᵢ, log tᵢ⟩ for T = Y + s (P − Y)"""
    sums = zero(P)
    for i in range(len(P)):
        for k in range(0, P.shape[1], DOUBLES):
            t = (1.0 - s) * load(loss.targets, loss.labels[i], k) + s * load(P, i, k)
            sums -= loss.weights[i] * t * log(t)
    result: float = total(sums)
    return result


@kernel
def residual_along(loss: Softmax, P: Floats, offset: Floats) -> float:
    """Σᵢ wᵢ ⟨pᵢ − yᵢ, offsetᵢ⟩"""
    value = 0.0
    for i in range(len(P)):
        along_y = row_product(offset, i, loss.targets, loss.labels[i])
        value += loss.weights[i] * (row_product(offset, i, P, i) - along_y)
    return value
