"""A leap along EM's path (SQUAREM, of Varadhan and Roland). Where components overlap, EM crawls."""

from dataclasses import replace

import numpy as np

from mrlr_cvx.arrays import Floats
from mrlr_cvx.mixture.state import State


def _vector(state: State) -> Floats:
    logs = np.log([state.proportions, state.variances])
    return np.concatenate([state.coef.ravel(), state.intercept, *logs])


def leap(path: list[State], most: float, variance_floor: float) -> tuple[State, float]:
    """From three states in turn, θ₀ + 2s r + s² v, where r and v are their first and second
    differences; and s, which is ‖r‖ / ‖v‖ between 1 and `most`. Zeros and ties that last stay."""
    first, second, third = map(_vector, path)
    r, v, last = second - first, third - 2 * second + first, path[-1]
    s = float(np.clip(np.linalg.norm(r) / max(float(np.linalg.norm(v)), 1e-300), 1.0, most))
    coef, rest = np.split(first + 2 * s * r + s**2 * v, [last.coef.size])
    intercept, logs = rest[: len(last.intercept)], rest[len(last.intercept) :].reshape(2, -1)
    before = np.array([last.proportions, last.variances])
    shares, variances = before * np.exp(np.clip(logs - np.log(before), -1, 1))
    shares /= np.add.reduceat(shares, last.layout.level_starts[:-1])[last.layout.level_of]
    moved = replace(
        last, coef=coef.reshape(last.coef.shape) * (last.coef != 0), intercept=intercept,
        proportions=shares, variances=np.maximum(variances, variance_floor),
    )  # fmt: skip
    return moved, s
