"""Starting points for a mixture of one level: split a component of a smaller one, or merge two.

From small random coefficients, penalised EM falls to the empty model. These starts look for the
direction in which a component's residuals are really a mixture.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations, cycle, islice

import numpy as np
from scipy.spatial.distance import pdist

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.mixture.directions import EXPLAINED, mirror_directions, spectral_directions
from mrlr_cvx.mixture.layout import layout_of
from mrlr_cvx.mixture.noise import Noise
from mrlr_cvx.mixture.rows import is_tame
from mrlr_cvx.mixture.state import State, memberships, posterior_of
from mrlr_cvx.mixture.step import Data

Start = tuple[str, State]

_USUAL_SPARSITY, _WIDE_SPARSITY, _NARROW_SPARSITY = 6, 14, 3
_TWINS_VARIANCE_RATIO = 2.0
_NEW_VARIABLES = 4


def one_component(data: Data, noise: Noise) -> State:
    """No variables. A robust start has the bulk's variance, and the other that of all rows."""
    variance = 1.0 if noise.wild_share else np.mean(data.y**2)
    return State(
        layout_of((1,)), np.zeros((data.n_features, 1)), np.zeros(1), np.ones(1),
        np.full(1, variance), (noise,), np.arange(1),
    )  # fmt: skip


def _subset(state: State, components: list[int]) -> State:
    """Twins are let go."""
    return State(
        layout_of((len(components),)), state.coef[:, components], state.intercept[components],
        state.proportions[components], state.variances[components], state.noises,
        np.arange(len(components)),
    )  # fmt: skip


def _split(
    state: State, k: int, slope: Floats | float, shift: float, spreads: tuple[float, float]
) -> State:
    """Component k becomes two, at ± (slope, shift), with these multiples of its variance."""
    new, pair = _subset(state, [*range(len(state.intercept)), k]), [k, -1]
    new.coef[:, pair] += np.multiply.outer(slope, [1.0, -1.0])
    new.intercept[pair] += [shift, -shift]
    new.proportions[pair] /= 2
    new.variances[pair] *= spreads
    return new


def _split_along(data: Data, state: State, k: int, direction: Floats, shift: float = 0.0) -> State:
    direction = direction * (data.design.sd > 0)
    used = np.flatnonzero(direction)
    spread = np.hypot(np.std(data.X[:, used] @ direction[used]), shift)
    scale = np.sqrt(EXPLAINED * state.variances[k]) / spread if spread > 1e-6 else 0.0
    return _split(state, k, scale * direction, scale * shift, (1 - EXPLAINED, 1 - EXPLAINED))


def _widest_first(state: State) -> Indices:
    return np.argsort(-state.proportions * state.variances, kind="stable")


def _evidence(data: Data, state: State) -> tuple[Floats, Floats]:
    """The standardised residuals, and the responsibilities."""
    residuals = state.residuals(data.X, data.y)
    responsibilities = memberships(state, residuals)[0]
    return residuals / np.sqrt(state.variances)[:, None], responsibilities


def mirror_split(data: Data, state: State, count: int) -> Start:
    """Split the `count` widest components at once, by the same few variables."""
    chosen, (residuals, responsibilities) = _widest_first(state)[:count], _evidence(data, state)
    directions = mirror_directions(data.X, residuals[chosen], responsibilities[chosen])
    for k, direction in zip(chosen, directions, strict=True):
        state = _split_along(data, state, k, direction)
    return "mirror", state


def _splits_of(
    data: Data, state: State, k: int, evidence: tuple[Floats, Floats], rng: np.random.Generator
) -> Iterator[Start]:
    """Ever more ways to split component k, the most promising first."""
    along = partial(_split_along, data, state, k)
    spectral = partial(spectral_directions, data.X, evidence[0][k], evidence[1][k])
    first = spectral(_USUAL_SPARSITY)
    yield "spectral", along(first[0])
    yield "intercept", along(np.zeros(data.n_features), 1.0)
    if state.coef[:, k].any():
        yield "effect size", along(state.coef[:, k])
    wide = spectral(_WIDE_SPARSITY)
    yield "spectral", along(wide[0])
    yield "variance", _split(state, k, 0.0, 0.0, (0.2, 1.8))
    suspects = np.flatnonzero(first[:2].any(axis=0) | state.coef.any(axis=1))
    spare = [*first[1:3], spectral(_NARROW_SPARSITY)[0], *wide[1:3]]
    while True:
        if spare:
            yield "spectral", along(spare.pop(0))
        direction = np.zeros(data.n_features)
        direction[suspects] = rng.standard_normal(len(suspects))
        yield "random", along(direction, rng.standard_normal())


def splits(data: Data, state: State, count: int, rng: np.random.Generator) -> list[Start]:
    """`count` starts with one more component, taking the components in turn, widest first."""
    evidence = _evidence(data, state)
    sources = [_splits_of(data, state, k, evidence, rng) for k in _widest_first(state)]
    return [next(source) for source in islice(cycle(sources), count)]


def of_wild_rows(data: Data, state: State) -> list[Start]:
    """A new component through the rows that are taken to be wild, which no split would reach."""
    posterior, k = posterior_of(state, data), int(state.proportions.argmax())
    rows = (posterior.responsibilities.sum(axis=0) < 0.5) & is_tame(data.y)
    if rows.sum() < 2 * _NEW_VARIABLES:
        return []
    X, residuals = data.X[rows], posterior.residuals[k, rows]
    likeliest = np.argsort(-np.abs((residuals - residuals.mean()) @ X))[:_NEW_VARIABLES]
    known, starts = np.flatnonzero(state.coef.any(axis=1)), []
    for columns in (likeliest, np.union1d(known, likeliest)):
        Z = np.column_stack([X[:, columns], np.ones(len(X))])
        change = np.linalg.lstsq(Z, residuals, rcond=None)[0]
        new = _subset(state, [*range(len(state.intercept)), k])
        new.coef[columns, -1] += change[:-1]
        new.intercept[-1] += change[-1]
        new.variances[-1] += np.mean((residuals - Z @ change) ** 2)
        new.proportions[:] = [*(state.proportions * (1 - rows.mean())), rows.mean()]
        starts.append(("wild rows", new))
    return starts


def merges(data: Data, state: State, count: int) -> list[Start]:
    """Starts with one component fewer, merging the pairs whose lines are nearest."""
    distances = pdist(state.residuals(data.X, data.y), "sqeuclidean") / data.n_rows
    pairs = np.column_stack(np.triu_indices(len(state.intercept), 1))
    costs = distances / (1 / state.proportions[pairs]).sum(axis=1)  # Ward's.
    starts = []
    for index in np.argsort(costs, kind="stable")[:count]:
        pair = pairs[index]
        new = _subset(state, [k for k in range(len(state.intercept)) if k != pair[1]])
        total = state.proportions[pair].sum()
        shares, k, between = state.proportions[pair] / total, pair[0], costs[index] / total
        new.coef[:, k], new.intercept[k] = (
            state.coef[:, pair] @ shares,
            state.intercept[pair] @ shares,
        )
        new.proportions[k], new.variances[k] = total, state.variances[pair] @ shares + between
        starts.append(("merge", new))
    return starts


def differ_in_variance(state: State, pair: list[int]) -> bool:
    return bool(state.variances[pair].max() > _TWINS_VARIANCE_RATIO * state.variances[pair].min())


def twinnings(data: Data, state: State, count: int) -> list[State]:
    """Starts in which two regressions with unlike variances are one, the nearest pairs first."""
    residuals, candidates = state.residuals(data.X, data.y), []
    for pair in map(list, combinations(np.unique(state.regression_of), 2)):
        if differ_in_variance(state, pair):
            rest, kept = sorted(pair, key=lambda k: state.proportions[k] / state.variances[k])
            distance = (
                np.mean((residuals[rest] - residuals[kept]) ** 2) / state.variances[pair].max()
            )
            regression_of = np.where(state.regression_of == rest, kept, state.regression_of)
            candidates.append((distance, replace(state, regression_of=regression_of)))
    nearest = sorted(candidates, key=lambda item: item[0])[:count]
    return [new.with_equal_twins() for _, new in nearest]
