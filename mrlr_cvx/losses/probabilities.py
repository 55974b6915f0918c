"""The certificate's passes over P, the n × K matrix of fitted probabilities, in float64."""

from typing import NamedTuple

from mrlr_cvx.arrays import Floats
from mrlr_cvx.kernels.compilation import kernel, with_methods
from mrlr_cvx.kernels.elementary import log
from mrlr_cvx.kernels.vectors import DOUBLES, indicator, load, maximum, store, total, zero
from mrlr_cvx.losses.softmax import (
    COARSE,
    Softmax,
    along_targets,
    exponentiate,
    subtract_largest,
    target,
    write_residuals,
)


@kernel
def exponentiate_predictor(loss: Softmax, Z: Floats) -> float:
    """Replace each zᵢ by eᵢ = exp(zᵢ − max zᵢ). Returns the loss less Σᵢ wᵢ log Σₖ eᵢₖ."""
    value = zero(Z)
    for block in range(len(Z)):
        z = Z[block]
        for i in range(0, z.shape[1], DOUBLES):
            subtract_largest(loss.n_classes, z, i)
            along_y = along_targets(loss, block, z, i)
            exponentiate(loss.n_classes, z, i)
            if loss.is_coarse:  # A row of one class keeps the exact value, which has no floor.
                is_set = indicator(load(loss.labels, block, i), COARSE)
                in_set = log(along_targets(loss, block, z, i))
                along_y = is_set * in_set + (1.0 - is_set) * along_y
            value -= load(loss.weights, block, i) * along_y
    result: float = total(value)
    return result


@kernel
def tilt(loss: Softmax, P: Floats, factors: Floats, excess: Floats) -> float:
    """Multiply P's columns by `factors`, and divide each row by its new sum, dᵢ.

    Σᵢ wᵢ (pᵢ − yᵢ) is added to `excess`, spread along its rows. Returns Σᵢ wᵢ log dᵢ.
    """
    value = 0.0
    for block in range(len(P)):
        p, logs = P[block], zero(P)
        for i in range(0, p.shape[1], DOUBLES):
            weight, divisor = load(loss.weights, block, i), zero(P)
            for k in range(loss.n_classes):
                divisor += factors[k] * load(p, k, i)
            logs += weight * log(divisor)
            inverse = 1.0 / divisor
            for k in range(loss.n_classes):
                tilted = factors[k] * load(p, k, i) * inverse
                store(p, k, i, tilted)
                store(
                    excess, k, 0, load(excess, k, 0) + weight * (tilted - target(loss, block, k, i))
                )
        value += total(logs)
    return value


@kernel
def second_moments(weights: Floats, P: Floats, out: Floats) -> None:
    """out += Σᵢ wᵢ pᵢ pᵢᵀ, on and above the diagonal, and in places just below it."""
    for block in range(len(P)):
        p = P[block]
        for k in range(len(out)):
            for m in range(k - k % 4, len(out), 4):
                a = b = c = d = zero(P)
                for i in range(0, p.shape[1], DOUBLES):
                    weighted = load(weights, block, i) * load(p, k, i)
                    a += weighted * load(p, m, i)
                    b += weighted * load(p, m + 1, i)
                    c += weighted * load(p, m + 2, i)
                    d += weighted * load(p, m + 3, i)
                out[k, m] += total(a)
                out[k, m + 1] += total(b)
                out[k, m + 2] += total(c)
                out[k, m + 3] += total(d)


@kernel
def add_hessian_product(weights: Floats, P: Floats, v: Floats, out: Floats) -> None:
    """For H = Σᵢ wᵢ (diag pᵢ − pᵢpᵢᵀ), add H v and H's diagonal to the halves of out's rows."""
    for block in range(len(P)):
        p = P[block]
        for i in range(0, p.shape[1], DOUBLES):
            mean = zero(P)
            for k in range(len(v)):
                mean += v[k] * load(p, k, i)
            for k in range(len(v)):
                weighted = load(weights, block, i) * load(p, k, i)
                store(out, k, 0, load(out, k, 0) + weighted * (v[k] - mean))
                store(out, k, DOUBLES, load(out, k, DOUBLES) + weighted * (1.0 - load(p, k, i)))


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
        p = P[block]
        for i in range(0, p.shape[1], DOUBLES):
            if order == 1:
                write_residuals(loss, block, p, i, 1.0 - zero(P), z)
                continue
            for k in range(loss.n_classes):  # The floor keeps float32 clear of subnormal numbers.
                variance = maximum(load(p, k, i) * (1.0 - load(p, k, i)), 1e-12)
                store(z, k, i, load(loss.weights, block, i) * variance)


@kernel
def dual_value(loss: Softmax, P: Floats, s: float) -> float:
    """−Σᵢ wᵢ ⟨tᵢ, log tᵢ⟩ for T = Y + s (P − Y)"""
    sums = zero(P)
    for block in range(len(P)):
        p = P[block]
        for i in range(0, p.shape[1], DOUBLES):
            entropy = zero(P)
            for k in range(loss.n_classes):
                t = (1.0 - s) * target(loss, block, k, i) + s * load(p, k, i)
                entropy -= t * log(t)
            sums += load(loss.weights, block, i) * entropy
    result: float = total(sums)
    return result


@kernel
def residual_along(loss: Softmax, P: Floats, offset: Floats) -> float:
    """Σᵢ wᵢ ⟨pᵢ − yᵢ, offsetᵢ⟩"""
    sums = zero(P)
    for block in range(len(P)):
        p, own = P[block], offset[block]
        for i in range(0, p.shape[1], DOUBLES):
            for k in range(loss.n_classes):
                residual = load(p, k, i) - target(loss, block, k, i)
                sums += load(loss.weights, block, i) * residual * load(own, k, i)
    result: float = total(sums)
    return result
