"""A fitted mixture as tables. Component k of level l, both counted from 1, is named "l.k"."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import pandas as pd

from mrlr_cvx.arrays import Floats, Indices


def component_names(counts: Iterable[int]) -> list[list[str]]:
    return [[f"{level}.{k + 1}" for k in range(count)] for level, count in enumerate(counts, 1)]


def variable_table(coef: Sequence[Floats], names: Iterable[Hashable]) -> pd.DataFrame:
    used = np.array([level.any(axis=0) for level in coef])
    columns = [f"coef_{name}" for level in component_names(map(len, coef)) for name in level]
    table = pd.DataFrame(np.vstack(coef).T, pd.Index(list(names), name="variable"), columns)
    table.insert(0, "effect", np.select([used[0], used.any(axis=0)], ["strong", "weak"], "absent"))
    table.insert(1, "level", pd.arrays.IntegerArray(1 + used.argmax(axis=0), ~used.any(axis=0)))
    return table.sort_values("level", kind="stable")


def component_table(
    parents: Sequence[Indices],
    proportions: Sequence[Floats],
    intercepts: Sequence[Floats],
    variances: Sequence[Floats],
) -> pd.DataFrame:
    names = component_names(map(len, proportions))
    above = [names[level][k] for level, found in enumerate(parents) for k in found]
    return pd.DataFrame(
        {
            "parent": [None] * len(names[0]) + above,
            "proportion": np.concatenate(proportions),
            "intercept": np.concatenate(intercepts),
            "noise_sd": np.sqrt(np.concatenate(variances)),
        },
        pd.Index([name for level in names for name in level], name="component"),
    )
