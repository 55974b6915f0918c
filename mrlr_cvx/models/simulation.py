"""The simulation of Molstad and Motwani: Models 1 to 6, with disjoint or nested sets."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.random_rows import autoregressive_rows

_TRIPLES = [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9, 10, 11]]
_FIRST_SIX = [0, 1, 2, 3, 4, 5]
_N_CLASSES, _N_ACTIVE, _CORRELATION, _VARIANCE = 12, 18, 0.7, 5.0


@dataclass(frozen=True)
class Sample:
    X: Floats
    y: Indices
    probabilities: Floats


@dataclass(frozen=True)
class Simulation:
    """The true coefficients (p × 12, with a zero intercept), the sets, and three samples."""

    beta: Floats
    sets: list[list[int]]
    train: Sample
    validation: Sample
    test: Sample


def simulate(
    model: int = 4,
    n_features: int = 100,
    *,
    nested: bool = False,
    n_train: int = 500,
    n_validation: int = 500,
    n_test: int = 10_000,
    random_state: int | np.random.Generator | None = None,
) -> Simulation:
    """Draw one replicate, with Cov(xⱼ, xₖ) = 0.7^|j − k| and 18 active rows drawn N(0, 5).

    In Model m, 3(m − 1) of those rows are constant inside each triple of classes. `nested` adds
    the set of the first six classes, and makes those rows constant on it.
    """
    if model not in range(1, 7):
        raise ValueError(f"model must be 1 to 6, not {model!r}.")
    if n_features < _N_ACTIVE:
        raise ValueError(f"n_features must be at least {_N_ACTIVE}, the number of active rows.")
    rng = np.random.default_rng(random_state)
    active = rng.choice(n_features, _N_ACTIVE, replace=False)
    beta = np.zeros((n_features, _N_CLASSES))
    beta[active] = rng.normal(0.0, math.sqrt(_VARIANCE), (_N_ACTIVE, _N_CLASSES))
    for members in [_FIRST_SIX, *_TRIPLES[2:]] if nested else _TRIPLES:
        for j in active[: 3 * (model - 1)]:
            beta[j, members] = beta[j, members[0]]
    sets = [list(members) for members in ([*_TRIPLES, _FIRST_SIX] if nested else _TRIPLES)]
    samples = [_draw(beta, n_rows, rng) for n_rows in (n_train, n_validation, n_test)]
    return Simulation(beta, sets, *samples)


def _draw(beta: Floats, n_rows: int, rng: np.random.Generator) -> Sample:
    X = autoregressive_rows(n_rows, len(beta), _CORRELATION, rng)
    z = X @ beta
    # The Gumbel-max trick draws from softmax(z).
    return Sample(X, (z + rng.gumbel(size=z.shape)).argmax(axis=1), softmax(z, axis=1))
