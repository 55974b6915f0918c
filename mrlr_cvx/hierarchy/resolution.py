"""What a matrix of coefficients says: which features matter, and at which resolution."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import compress

import numpy as np
import pandas as pd

from mrlr_cvx.arrays import Floats, Mask


def distinct_values(beta: Floats) -> Floats:
    """The number of distinct values in each row, and 0 for a row of zeros."""
    ordered = np.sort(beta, axis=1)
    steps = (ordered[:, 1:] != ordered[:, :-1]).sum(axis=1)
    return np.asarray(steps + ((steps > 0) | (ordered[:, 0] != 0)))


def model_size(beta: Floats) -> int:
    return int(distinct_values(beta).sum())


def is_fused(beta: Floats, sets: Sequence[Sequence[int]]) -> Mask:
    """Whether each row is constant on each set: p × L."""
    fused = [np.ptp(beta[:, members], axis=1) == 0 for members in sets]
    return np.array(fused, dtype=bool).reshape(len(sets), len(beta)).T


def spreads(beta: Floats, sets: Sequence[Sequence[int]]) -> Floats:
    """‖βⱼ[Aₗ] − mean‖ for each row and set, which is exactly 0 where they are fused."""
    found = np.zeros((len(beta), len(sets)))
    for column, members in zip(found.T, sets, strict=True):
        if len(members) > 1:
            offsets = beta[:, members] - beta[:, members[:1]]
            column[:] = np.linalg.norm(offsets - offsets.mean(axis=1, keepdims=True), axis=1)
    return found


def resolution_table(
    rows: Floats,
    sd: Floats,
    features: Sequence[Hashable],
    classes: Sequence[Hashable],
    sets: Mapping[Hashable, list[int]],
) -> pd.DataFrame:
    """For the selected features' rows of beta, in order. See `feature_resolution`."""
    names = [name for name, members in sets.items() if len(members) > 1]
    fused = is_fused(rows, [sets[name] for name in names])
    kinds = np.select([~fused.any(axis=1), fused.all(axis=1)], ["fine", "coarse"], "mixed")
    return pd.DataFrame(
        {
            "strength": np.linalg.norm(rows, axis=1) * sd,
            "resolution": kinds,
            "splits": [tuple(compress(names, ~row)) for row in fused],
            "fused_in": [tuple(compress(names, row)) for row in fused],
            "highest_in": [tuple(compress(classes, row == row.max())) for row in rows],
            "n_values": distinct_values(rows),
        },
        index=pd.Index(features, name="feature"),
    )


def strongest_first(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values("strength", ascending=False, kind="stable")
