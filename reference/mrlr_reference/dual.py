"""The fusion term's dual, in numpy: what the certificate needs in place of a solver.

Ω(ν) = max ⟨ν, c⟩ over c in C = {Σₗ ζₗ : ζₗ is centred on Aₗ, zero elsewhere, and ‖ζₗ‖ ≤ wₗ}.
So the prox of λΩ at η is η minus its projection on λC. Where wₗ is inf, ζₗ has no bound, even at
λ = 0. The weights have shape (L,), or a row for each row of ν.
"""

import numpy as np

from mrlr_reference.checks import Array
from mrlr_reference.ties import tie, tie_leaders

_MAX_SWEEPS = 20_000


def norms(rows: Array) -> Array:
    return np.asarray(np.linalg.norm(rows, axis=1))


def centred(rows: Array) -> Array:
    return np.asarray(rows - rows.mean(axis=1, keepdims=True))


def finite_part(weights: Array) -> Array:
    """An infinite weight is a constraint, and adds nothing to the penalty where that holds."""
    return np.where(np.isinf(weights), 0.0, weights)


def fusion_value(rows: Array, sets: list[list[int]], set_weights: Array) -> Array:
    """Ω of each row that keeps its forced ties."""
    by_set = finite_part(set_weights).T
    terms = (w * norms(centred(rows[:, A])) for A, w in zip(sets, by_set, strict=True))
    return sum(terms, start=np.zeros(len(rows)))


def shorten(rows: Array, radius: Array) -> Array:
    """Project each row on the ball of its radius."""
    length = norms(rows)
    return (
        rows * np.divide(radius, length, out=np.ones_like(length), where=length > radius)[:, None]
    )


def remainder(
    rows: Array,
    sets: list[list[int]],
    set_weights: Array,
    lam: Array,
    max_sweeps: int = _MAX_SWEEPS,
    *,
    short_enough: Array | float = 0.0,
) -> Array:
    """Each row minus its projection on lam[j] · C, by exact minimisation over each ζₗ in turn.

    What is subtracted always lies in the set, so the result is never too short. A row is left as
    it is once it is `short_enough`: the exact one is no longer, and the last digits come slowly.
    """
    radii = lam[:, None] * finite_part(set_weights)
    leaders = tie_leaders(sets, np.broadcast_to(np.isinf(set_weights), radii.shape), rows.shape[1])
    # The unbounded ζₗ span a subspace, and taking that away averages each group of tied classes.
    rest = tie(rows, leaders)
    zetas = [np.zeros((len(rows), len(A))) for A in sets]
    unsettled = np.flatnonzero(lam > 0)
    for _ in range(max_sweeps):
        if not unsettled.size:
            break
        moving, moved = rest[unsettled], np.zeros(len(unsettled))
        for index in sorted(range(len(sets)), key=lambda index: len(sets[index])):
            A, old = sets[index], zetas[index][unsettled]
            new = shorten(centred(moving[:, A] + old), radii[unsettled, index])
            moving[:, A] += old - new
            zetas[index][unsettled] = new
            moved += norms(new - old)
        rest[unsettled] = tie(moving, leaders[unsettled])
        is_long = (norms(rest) > short_enough)[unsettled]
        unsettled = unsettled[is_long & (moved > 1e-14 * norms(rows[unsettled]))]
    return rest


def prox_by_duality(
    rows: Array, sets: list[list[int]], set_weights: Array, gamma: Array, lam: Array
) -> Array:
    """Each row minus its projection on gamma[j] · (unit ball) + lam[j] · C."""
    rest = remainder(rows, sets, set_weights, lam, short_enough=gamma)
    return rest - shorten(rest, gamma)
