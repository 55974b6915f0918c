"""Checks on the classes and their sets."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrlr_cvx.arrays import Indices
from mrlr_cvx.inputs import check_weights
from mrlr_cvx.penalties.fusion import Fusion, plan_fusion

Sets = Iterable[Iterable[int]]

# The certificate works with a K × K matrix, and the plan of the prox with an L × L one.
MAX_CLASSES = 2_000
MAX_SETS = 5_000


def check_class_count(n_classes: int) -> None:
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"There are {n_classes:,} classes, and the limit is {MAX_CLASSES:,}. "
            "Check that the labels are classes, and not identifiers or measurements."
        )


def check_set_count(n_sets: int) -> None:
    if n_sets > MAX_SETS:
        raise ValueError(f"There are {n_sets:,} sets, and the limit is {MAX_SETS:,}.")


def check_sets(sets: Sets, set_weights: ArrayLike | None, n_classes: int) -> Fusion:
    if not isinstance(sets, Iterable) or isinstance(sets, Mapping | str):
        raise ValueError(
            "sets must be a list of lists of class numbers, such as [[0, 1], [2, 3]], or []."
        )
    sets = list(sets)
    check_set_count(len(sets))
    members = [_check_set(index, given, n_classes) for index, given in enumerate(sets)]
    weights = check_weights("set_weights", set_weights, len(members), "set")
    return plan_fusion(members, weights, n_classes)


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
