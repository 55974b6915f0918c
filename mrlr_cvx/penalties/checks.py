"""Checks on the sets of classes, and on their weights."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.inputs import as_floats, check_set_count, check_weights
from mrlr_cvx.penalties.fusion import Fusion, plan_fusion

Sets = Iterable[Iterable[int]]


def check_sets(sets: Sets, n_classes: int) -> list[Indices]:
    if not isinstance(sets, Iterable) or isinstance(sets, Mapping | str):
        raise ValueError(
            "sets must be a list of lists of class numbers, such as [[0, 1], [2, 3]], or []."
        )
    sets = list(sets)
    check_set_count(len(sets))
    return [_check_set(index, given, n_classes) for index, given in enumerate(sets)]


def check_fusion(sets: Sets, set_weights: ArrayLike | None, n_rows: int, n_classes: int) -> Fusion:
    members = check_sets(sets, n_classes)
    return plan_fusion(members, check_set_weights(set_weights, n_rows, len(members)), n_classes)


def check_set_weights(set_weights: ArrayLike | None, n_rows: int, n_sets: int) -> Floats:
    """One row with a weight for each set, or such a row for each of the `n_rows` to be fused."""
    given = None if set_weights is None else as_floats("set_weights", set_weights)
    if given is None or given.ndim != 2:
        return check_weights("set_weights", given, n_sets, "set", allow_inf=True)[None]
    if given.shape != (n_rows, n_sets):
        raise ValueError(
            f"set_weights has shape {given.shape}. Give one weight per set: {n_sets}, or a "
            f"row of those for each feature: {(n_rows, n_sets)}."
        )
    if not (given >= 0).all():
        j, index = np.argwhere(~(given >= 0))[0]
        raise ValueError(
            f"set_weights[{j}, {index}] is {given[j, index]}. Weights must be non-negative."
        )
    return given


def _check_set(index: int, given: Any, n_classes: int) -> Indices:
    members = list(given) if isinstance(given, Iterable) else []
    if not members or any(np.dtype(type(k)).kind not in "iu" for k in members):
        raise ValueError(
            f"sets[{index}] is {given!r}, but must be a non-empty list of class numbers, "
            "as in [[0, 1], [2, 3]]."
        )
    for k in members:
        if not 0 <= k < n_classes:
            raise ValueError(
                f"sets[{index}] names class {k}, but the classes are 0 to {n_classes - 1}."
            )
    if len(set(members)) < len(members):
        raise ValueError(f"sets[{index}] names a class twice: {given!r}. List each one once.")
    return np.array(members, dtype=np.int64)
