"""Smaller neighbours of a case. Hypothesis shrinks its choices, and these the case itself."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mrlr_cvx.verify.cases import Case, ProxCase, SolveCase


def _without(values: Any, index: int) -> Any:
    return None if values is None else np.delete(values, index, axis=0)


def _without_class(sets: list[list[int]], k: int) -> list[list[int]]:
    """Crossing sets may stop crossing, but disjoint ones and trees stay what they are."""
    return [[m - (m > k) for m in members if m != k] for members in sets]


def simpler(case: Case) -> Iterator[Case]:
    if not isinstance(case, ProxCase | SolveCase):
        return
    for name in case.kwargs:
        yield replace(case, **dict.fromkeys([name]))  # type: ignore[arg-type]
    for index in range(len(case.sets) if len(case.sets) > 1 else 0):
        sets = case.sets[:index] + case.sets[index + 1 :]
        yield replace(case, sets=sets, set_weights=_without(case.set_weights, index))
    if isinstance(case, ProxCase):
        for k in reversed(range(case.n_classes if case.n_classes > 2 else 0)):
            if all(sets := _without_class(case.sets, k)):
                yield replace(case, eta=np.delete(case.eta, k, axis=-1), sets=sets)
        if (case.eta != np.round(case.eta)).any():
            yield replace(case, eta=np.round(case.eta) + 0.0)
    elif case.gamma > 0:  # At γ = 0, dropping a row could leave no minimiser.
        for j in range(case.X.shape[1] if case.X.shape[1] > 1 else 0):
            weights = _without(case.feature_weights, j)
            yield replace(case, X=np.delete(case.X, j, axis=1), feature_weights=weights)
        for i in np.flatnonzero(np.bincount(case.y)[case.y] > 1)[::-1].tolist():
            weights = _without(case.sample_weight, i)
            yield replace(case, X=_without(case.X, i), y=_without(case.y, i), sample_weight=weights)
