"""The certificate's passes over P, the n × K matrix of fitted probabilities, in float64."""

import math
from typing import NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats
from mrlr_cvx.design.blocks import Given
from mrlr_cvx.kernels.compilation import kernel, with_methods
from mrlr_cvx.kernels.elementary import log
from mrlr_cvx.kernels.vectors import DOUBLES, TILE, at, load, maximum, registers, store, total, zero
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
def tilt(loss: Softmax, P: Floats, factors: Floats) -> Floats:
    """Multiply P's columns by factors[0], and divide each row by its new sum dᵢ.

    Row 0 of the result is Σᵢ wᵢ (pᵢ − yᵢ), and the entries of row 1 add up to Σᵢ wᵢ log dᵢ.
    """
    sums = np.zeros((2, P.shape[1]))
    divisors, weights = np.ones((1, TILE + DOUBLES)), np.zeros((1, TILE + DOUBLES))
    for first in range(0, len(P), TILE):
        for i in range(first, first + TILE):
            divisors[0, i - first] = row_product(P, i, factors, 0)
            weights[0, i - first] = loss.weights[i]
        for k in range(0, P.shape[1], DOUBLES):
            excess = zero(P)
            for i in range(first, first + TILE):
                p = load(P, i, k) * load(factors, 0, k) * (1.0 / divisors[0, i - first])
                store(P, i, k, p)
                excess += loss.weights[i] * (p - load(loss.targets, loss.labels[i], k))
            store(sums, 0, k, load(sums, 0, k) + excess)
        for i in range(0, TILE, DOUBLES):
            store(sums, 1, 0, load(sums, 1, 0) + load(weights, 0, i) * log(load(divisors, 0, i)))
    return sums


@kernel
def second_moments(loss: Softmax, P: Floats, n_classes: int) -> Floats:
    """Σᵢ wᵢ pᵢ pᵢᵀ"""
    out, weighted = np.zeros((n_classes, P.shape[1])), registers(P)
    for first in range(0, len(P), TILE):
        for k in range(0, P.shape[1], DOUBLES):
            for i in range(TILE):
                weighted[i] = loss.weights[first + i] * load(P, first + i, k)
            for row in range(n_classes):
                sums = load(out, row, k)
                for i in range(TILE):
                    sums += at(P, (first + i, row)) * weighted[i]
                store(out, row, k, sums)
    return out


@with_methods
class Residual(NamedTuple):
    """wᵢ (pᵢ − yᵢ), for probabilities that are already known."""

    loss: Softmax
    P: Floats

    def write(self, block: int, z: Floats) -> None:
        Given(self.P).write(block, z)
        self.loss.to_residual(block, z)


@with_methods
class Curvature(NamedTuple):
    """wᵢ pᵢₖ (1 − pᵢₖ), the diagonal of the loss's Hessian in the predictor."""

    weights: Floats
    P: Floats

    def write(self, block: int, z: Floats) -> None:
        for i in range(TILE):
            row = block * TILE + i
            for k in range(0, self.P.shape[1], DOUBLES):
                p = load(self.P, row, k)
                # The floor keeps float32 clear of subnormal numbers.
                store(z, i, k, self.weights[row] * maximum(p * (1.0 - p), 1e-12))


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
