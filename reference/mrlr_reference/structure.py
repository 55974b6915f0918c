"""The rule for reading zeros and ties from a conic solver's answer, which has neither exactly."""

import numpy as np
from numpy.typing import ArrayLike

from mrlr_reference.checks import Array, Sets, class_sets, finite_array
from mrlr_reference.dual import centred, norms
from mrlr_reference.ties import tie, tie_leaders


def snap(beta: ArrayLike, sets: Sets, *, scale: ArrayLike = 1.0, atol: float = 1e-6) -> Array:
    """A copy of beta with near-zero rows set to zero, and near-ties to their mean.

    A row is zero if ‖βⱼ‖ · scale[j] ≤ atol, and a set is fused if the same holds for
    βⱼ[A] − mean βⱼ[A]. Pass the sds of X's columns as `scale` unless they are near 1.
    """
    rows = finite_array("beta", beta)
    members = class_sets(sets, rows.shape[1])
    scaled = rows * finite_array("scale", scale).reshape(-1, 1)
    rows[norms(scaled) <= atol] = 0.0
    fused = np.array([norms(centred(scaled[:, A])) <= atol for A in members], dtype=bool)
    return tie(rows, tie_leaders(members, fused.reshape(len(members), len(rows)).T, rows.shape[1]))
