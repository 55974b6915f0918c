"""The prox of the fusion term Ω(ν) = Σₗ wₗ ‖ν[Aₗ] − mean ν[Aₗ]‖₂, on one row.

Sets that cross (overlap, neither inside the other), directly or through a chain, form a stage.
Two stages cover disjoint classes, or one lies where the other treats all classes alike, so one
pass over the stages, smallest first, is exact. A stage of one set is Theorem 1, and a tree has no
others. A stage of several is Algorithm 2.

A weight of inf forces its tie, whatever λ is.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.kernels.compilation import inline
from mrlr_cvx.kernels.vectors import at

_MAX_SWEEPS, _SETS_AT_ONCE = 100_000, 64
# A set whose spread is within this many sweep tolerances is fused.
_TIE_SLACK = 30.0


class Fusion(NamedTuple):
    """Set l is members[starts[l] : starts[l + 1]]. Stage s is sets stages[s] to stages[s + 1].

    `weights` has a row for each feature, or one row that serves them all.
    """

    members: Indices
    starts: Indices
    weights: Floats
    stages: Indices
    n_duals: int
    forces_ties: bool


def plan_fusion(sets: Sequence[Indices], weights: Floats, n_classes: int) -> Fusion:
    """Order the sets into stages, leaving out those that have no effect."""
    largest = weights.max(axis=0, initial=0.0).tolist()
    kept = [index for index, members in enumerate(sets) if len(members) > 1 and largest[index] > 0]
    contains = np.zeros((len(kept), n_classes), np.float32)
    for row, index in zip(contains, kept, strict=True):
        row[sets[index]] = 1.0
    stage_of = _stages(contains)
    stages = [np.flatnonzero(stage_of == stage) for stage in np.unique(stage_of)]
    # A single set equal to the union of a crossing stage encloses that stage.
    stages.sort(key=lambda stage: (contains[stage].any(axis=0).sum(), len(stage) == 1))
    order = [kept[position] for stage in stages for position in stage]
    members = np.array([k for index in order for k in sets[index]], dtype=np.int64)
    return Fusion(
        members=members,
        starts=np.cumsum([0, *(len(sets[index]) for index in order)]),
        weights=weights.take(order, axis=1).astype(np.float64),
        stages=np.cumsum([0, *map(len, stages)]),
        n_duals=len(members) if len(stages) < len(kept) else 0,
        forces_ties=any(largest[index] == math.inf for index in kept),
    )


def _stages(contains: Floats) -> Indices:
    """A number for each set, the same for those that cross. Few pairs are held at a time."""
    sizes, stage_of = contains.sum(axis=1), np.arange(len(contains))
    for start in range(0, len(contains), _SETS_AT_ONCE):
        block = slice(start, start + _SETS_AT_ONCE)
        shared = contains[block] @ contains.T
        first, second = np.nonzero((shared > 0) & (shared < np.minimum.outer(sizes[block], sizes)))
        first, second = stage_of[start + first], stage_of[second]
        if (is_new := first != second).any():
            links = (first[is_new], second[is_new])
            graph = sparse.coo_array((is_new[is_new], links), (len(sizes), len(sizes)))
            stage_of = connected_components(graph, directed=False)[1][stage_of]
    return stage_of


@inline
def _weight(fusion: Fusion, feature: int, index: int) -> float:
    row = feature if len(fusion.weights) > 1 else 0
    weight: float = at(fusion.weights, (row, index))
    return weight


@inline
def _radius(fusion: Fusion, feature: int, index: int, lam: float) -> float:
    """wλ"""
    weight = _weight(fusion, feature, index)
    return weight * lam if weight < math.inf else math.inf


@inline
def _mean_and_spread(fusion: Fusion, index: int, row: Floats) -> tuple[float, float]:
    """m = mean row[A] and ‖row[A] − m‖₂ for the set A."""
    start, stop = fusion.starts[index], fusion.starts[index + 1]
    # Summing offsets from the first member makes the spread of equal values exactly zero.
    first = at(row, (at(fusion.members, (start,)),))
    offset = 0.0
    for t in range(start + 1, stop):
        offset += at(row, (at(fusion.members, (t,)),)) - first
    mean = first + offset / (stop - start)
    squares = 0.0
    for t in range(start, stop):
        squares += (at(row, (at(fusion.members, (t,)),)) - mean) ** 2
    return mean, math.sqrt(squares)


@inline
def fusion_value(fusion: Fusion, feature: int, row: Floats) -> float:
    """Ω of a row that keeps its forced ties."""
    value = 0.0
    for index in range(len(fusion.starts) - 1):
        weight = _weight(fusion, feature, index)
        if weight < math.inf:
            value += weight * _mean_and_spread(fusion, index, row)[1]
    return value


@inline
def _fuse_one_set(fusion: Fusion, index: int, row: Floats, radius: float) -> None:
    """Theorem 1: ν[A] = m + (1 − wλ / ‖η[A] − m‖)₊ (η[A] − m)"""
    mean, spread = _mean_and_spread(fusion, index, row)
    kept = 1.0 - radius / spread if spread > radius else 0.0
    for t in range(fusion.starts[index], fusion.starts[index + 1]):
        k = at(fusion.members, (t,))
        row[k] = mean + kept * (row[k] - mean)


@inline
def _dual_scale(lam: float) -> float:
    """Duals are kept per unit of λ, so that they still serve when the step changes."""
    return lam if lam > 0.0 else 1.0


@inline
def _sweep(
    fusion: Fusion, feature: int, stage: int, row: Floats, lam: float, duals: Floats
) -> float:
    """Algorithm 2, once over a stage, keeping ν = η − λ Σₗ ζₗ. Returns the largest move."""
    moved, scale = 0.0, _dual_scale(lam)
    for index in range(fusion.stages[stage], fusion.stages[stage + 1]):
        start, stop = fusion.starts[index], fusion.starts[index + 1]
        for t in range(start, stop):
            row[at(fusion.members, (t,))] += scale * at(duals, (t,))
        # λζ = c · min(1, wλ / ‖c‖), where c is the centred residual without this set's dual
        mean, spread = _mean_and_spread(fusion, index, row)
        radius = _radius(fusion, feature, index, lam)
        factor = radius / (scale * spread) if spread > radius else 1.0 / scale
        for t in range(start, stop):
            k = at(fusion.members, (t,))
            dual = factor * (row[k] - mean)
            moved = max(moved, abs(dual - at(duals, (t,))))
            row[k] -= scale * dual
            duals[t] = dual
    return scale * moved


@inline
def fuse(
    fusion: Fusion,
    feature: int,
    row: Floats,
    lam: float,
    duals: Floats | None,
    slot: int,
    tolerance: float,
) -> None:
    """Replace η by argmin ½‖ν − η‖² + λ Ω(ν).

    Algorithm 2 starts from duals[slot] and stops when no entry moves by more than `tolerance`.
    Wherever it stops, its duals are feasible, so ‖ν‖ is never below that of the exact prox.
    A tree has None for duals, and then Algorithm 2 is not even compiled.
    """
    for stage in range(len(fusion.stages) - 1):
        first, last = fusion.stages[stage], fusion.stages[stage + 1]
        if last - first == 1:
            _fuse_one_set(fusion, first, row, _radius(fusion, feature, first, lam))
        elif duals is not None:
            for t in range(fusion.starts[first], fusion.starts[last]):
                row[at(fusion.members, (t,))] -= _dual_scale(lam) * duals[slot, t]
            for _ in range(_MAX_SWEEPS):
                if _sweep(fusion, feature, stage, row, lam, duals[slot]) <= tolerance:
                    break


@inline
def make_ties_exact(
    fusion: Fusion, feature: int, row: Floats, duals: Floats | None, tolerance: float
) -> None:
    """Give one value to the members of each set that Algorithm 2 fused up to its tolerance."""
    if duals is None:
        return
    changed = True
    while changed:  # Taking minima, unlike means, settles after finitely many rounds.
        changed = False
        for index in range(len(fusion.starts) - 1):
            is_forced = fusion.forces_ties and _weight(fusion, feature, index) == math.inf
            slack = math.inf if is_forced else _TIE_SLACK * tolerance
            if 0.0 < _mean_and_spread(fusion, index, row)[1] <= slack:
                least = math.inf
                for t in range(fusion.starts[index], fusion.starts[index + 1]):
                    least = min(least, row[fusion.members[t]])
                for t in range(fusion.starts[index], fusion.starts[index + 1]):
                    row[fusion.members[t]] = least
                changed = True
