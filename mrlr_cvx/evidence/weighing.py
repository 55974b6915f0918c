"""Testing a fit's features and splits on its own rows.

1. A feature matters if it differs between classes, and the other selected features do not explain
   that. Holm's method runs over all the columns of X.
2. Only such a feature can split a set. It does if it differs between the set's classes, either
   given the other features that split the set, or alone. The family is every feature that would
   pass the first step, whether or not the fit selected it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.evidence.claims import Evidence
from mrlr_cvx.evidence.columns import Rows, SetTests, standardised
from mrlr_cvx.evidence.multiplicity import benjamini_bogomolov, holm
from mrlr_cvx.hierarchy.resolution import spreads

# The first step has half of the error rate. Each step pays for its several ways to pass.
_FIRST_STEP, _TWO_WAYS = 2.0, 2.0
# So many of the other columns are tested, to estimate the size of the family.
_N_SAMPLED = 500


def weigh(
    X: Any, rows: Rows, eligible: Indices, selected: Indices, beta: Floats, sets: list[list[int]]
) -> Evidence:
    """`beta` has the rows of the `selected` columns, which are among the `eligible` ones."""
    n_selected, unselected = len(selected), len(eligible) - len(selected)
    if not n_selected:
        return Evidence(np.ones(0), np.ones((0, len(sets))), np.ones((0, len(sets))))
    sampled = np.setdiff1d(eligible[:: -(-len(eligible) // _N_SAMPLED)], selected)
    columns, sd = standardised(X[:, np.concatenate([selected, sampled])][rows.positions])
    everything = list(range(beta.shape[1]))
    effects = spreads(beta, [everything, *sets]) * sd[:n_selected, None]

    given_others, alone = np.ones((2, n_selected, len(sets)))
    for index, members in enumerate(sets):
        if len(order := _strongest_first(effects[:, 1 + index])):
            tests = SetTests(columns[:, order], rows, members, len(order))
            given_others[order, index], alone[order, index] = tests.given_others(), tests.alone()

    used = _strongest_first(effects[:, 0])
    order = np.concatenate([used, n_selected + np.arange(len(sampled))])
    ways = _ways_to_matter(columns[:, order], rows, len(used), sets, len(everything), len(eligible))
    p = np.ones((len(ways), columns.shape[1]))
    p[:, order] = ways
    if n_sets := sum(len(members) > 1 for members in sets):
        # A test of all the classes is weak for a feature that splits only one small set.
        p = np.vstack([p, np.r_[n_sets * given_others.min(axis=1), np.ones(len(sampled))]])
    least = _FIRST_STEP * len(p) * p.min(axis=0)
    matters = holm(least[:n_selected], len(eligible))
    passing = np.count_nonzero(len(eligible) * least[n_selected:] < 1)
    n_untested = round(unselected * passing / max(len(sampled), 1))
    return Evidence(
        matters,
        _adjusted(_TWO_WAYS * np.minimum(given_others, alone), matters, n_untested, sets),
        _adjusted(_TWO_WAYS * given_others, matters, n_untested, sets),
    )


def _ways_to_matter(
    columns: Any, rows: Rows, n_used: int, sets: list[list[int]], n_classes: int, family_size: int
) -> list[Floats]:
    tests = SetTests(columns, rows, range(n_classes), n_used)
    ways = [tests.given_others(), tests.alone_and_given_correlates(below=1 / family_size)]
    n_blocks, blocks = _blocks(sets, n_classes)
    if 1 < n_blocks < n_classes:  # With fewer means to compare, a coarse feature stands out more.
        merged = replace(rows, classes=blocks[rows.classes])
        ways.append(SetTests(columns, merged, range(n_blocks), n_used).given_others())
    return ways


def _blocks(sets: list[list[int]], n_classes: int) -> tuple[int, Indices]:
    """The coarsest partition: classes that share a set, other than that of all, are one block."""
    parts = [members for members in sets if len(members) < n_classes]
    links = [(members[0], k) for members in parts for k in members] or [(0, 0)]
    graph = sparse.coo_array((np.ones(len(links)), np.transpose(links)), (n_classes, n_classes))
    n_blocks, blocks = connected_components(graph, directed=False)
    return n_blocks, blocks


def _strongest_first(effects: Floats) -> Indices:
    return np.argsort(-effects, kind="stable")[: np.count_nonzero(effects)]


def _adjusted(p: Floats, matters: Floats, n_untested: int, sets: Sequence[list[int]]) -> Floats:
    tested, adjusted = np.flatnonzero(matters < 1), np.ones(p.shape)
    # A set of one class is no hypothesis, and a set that is listed twice is one.
    first = {frozenset(members): index for index, members in enumerate(sets) if len(members) > 1}
    family = np.ix_(tested, np.array(list(first.values()), dtype=int))
    adjusted[family] = benjamini_bogomolov(p[family], len(tested) + n_untested)
    # A feature that splits a set splits every set around it.
    closed = np.ones(p.shape)
    claimed = [(inner, index) for inner, index in first.items() if (adjusted[:, index] < 1).any()]
    for column, outer in zip(closed.T, map(frozenset, sets), strict=True):
        inside = [index for inner, index in claimed if inner <= outer]
        column[:] = adjusted[:, inside].min(axis=1, initial=1.0)
    return np.maximum(closed, matters[:, None])
