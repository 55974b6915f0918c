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


def resolution_table(
    beta: Floats,
    sd: Floats,
    features: Sequence[Hashable],
    classes: Sequence[Hashable],
    sets: Mapping[Hashable, list[int]],
) -> pd.DataFrame:
    """A row for each selected feature, strongest first. See `feature_resolution`."""
    selected = np.flatnonzero(beta.any(axis=1))
    rows = beta[selected]
    names = [name for name, members in sets.items() if len(members) > 1]
    fused = is_fused(rows, [sets[name] for name in names])
    kinds = np.select([~fused.any(axis=1), fused.all(axis=1)], ["fine", "coarse"], "mixed")
    table = pd.DataFrame(
        {
            "strength": np.linalg.norm(rows, axis=1) * sd[selected],
            "resolution": kinds,
            "splits": [tuple(compress(names, ~row)) for row in fused],
            "fused_in": [tuple(compress(names, row)) for row in fused],
            "highest_in": [tuple(compress(classes, row == row.max())) for row in rows],
            "n_values": distinct_values(rows),
        },
        index=pd.Index([features[j] for j in selected.tolist()], name="feature"),
    )
    return table.sort_values("strength", ascending=False, kind="stable")
