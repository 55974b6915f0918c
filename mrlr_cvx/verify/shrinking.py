"""Smaller neighbours of a case. Hypothesis shrinks its choices, and these the case itself."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mrlr_cvx.verify.cases import Case, ProxCase, SolveCase


def _without_a_block(indices: Any, count: int) -> Iterator[Any]:
    """range(count) less a block of the indices: halves and quarters if they are many, then each."""
    blocks = [b for parts in (2, 4) if len(indices) > 12 for b in np.array_split(indices, parts)]
    return (np.delete(np.arange(count), block) for block in [*blocks, *indices])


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
        weights = None if case.set_weights is None else np.delete(case.set_weights, index, axis=-1)
        yield replace(case, sets=sets, set_weights=weights)
    if isinstance(case, ProxCase):
        for k in reversed(range(case.n_classes if case.n_classes > 2 else 0)):
            if all(sets := _without_class(case.sets, k)):
                yield replace(case, eta=np.delete(case.eta, k, axis=-1), sets=sets)
        if (case.eta != np.round(case.eta)).any():
            yield replace(case, eta=np.round(case.eta) + 0.0)
    elif case.gamma > 0:  # At γ = 0, dropping a row could leave no minimiser.
        n, p = case.X.shape
        for columns in _without_a_block(np.arange(p if p > 1 else 0), p):
            yield case.take(columns=columns)
        # One row of each class stays, or with a matrix y, the K rows that give it a minimiser.
        first = (
            np.unique(case.y, return_index=True)[1] if case.y.ndim == 1 else range(case.n_classes)
        )
        for rows in _without_a_block(np.setdiff1d(np.arange(n), first)[::-1], n):
            yield case.take(rows=rows)
