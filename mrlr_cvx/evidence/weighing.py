"""Testing a fit's features and splits on its own rows.

1. A feature matters if it differs between classes, and the other selected features do not explain
   that. Holm's method runs over all the columns of X.
2. Only such a feature can split a set. It does if it differs between the set's classes, either
   given the other features that split the set, or alone. The family is every feature that would
   pass the first step, whether or not the fit selected it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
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

# From a level for each column to its p-value, which may be 1 where it is not below that.
Way = Callable[[Floats], Floats]


def weigh(
    X: Any, rows: Rows, eligible: Indices, selected: Indices, beta: Floats, sets: list[list[int]]
) -> Evidence:
    """`beta` has the rows of the `selected` columns, which are among the `eligible` ones."""
    n_selected, unselected = len(selected), len(eligible) - len(selected)
    given_others, alone = np.ones((2, n_selected, len(sets)))
    if not n_selected or not len(rows.classes):
        return Evidence(np.ones(n_selected), alone, given_others)
    sampled = np.setdiff1d(eligible[:: -(-len(eligible) // _N_SAMPLED)], selected)
    columns = _part_of(X, rows.positions, np.concatenate([selected, sampled]))
    columns, sd = standardised(columns)
    rows = replace(rows, covariates=standardised(rows.covariates)[0])
    everything = list(range(beta.shape[1]))
    effects = spreads(beta, [everything, *sets]) * sd[:n_selected, None]

    for index, members in enumerate(sets):
        order = _strongest_first(effects[:, 1 + index])
        if len(order) and np.isin(members, rows.classes).any():
            tests = SetTests.inside(members, columns[:, order], rows, len(order))
            given_others[order, index], alone[order, index] = tests.given_others(), tests.alone()

    used, in_sets = _strongest_first(effects[:, 0]), np.ones(columns.shape[1])
    order = np.concatenate([used, n_selected + np.arange(len(sampled))])
    columns = columns[:, order]
    tests = SetTests.inside(everything, columns, rows, len(used))
    ways = _ways_to_matter(tests, _blocks(sets, len(everything)), rows.classes, len(eligible))
    if n_sets := sum(len(members) > 1 for members in sets):
        # A test of all the classes is weak for a feature that splits only one small set.
        in_sets[:n_selected] = np.minimum(n_sets * given_others.min(axis=1), 1.0)
        ways.insert(0, lambda below: in_sets[order])
    least = np.ones(len(in_sets))
    least[order] = _least_p(ways, len(used), len(sampled), unselected, len(eligible))
    matters = holm(least[:n_selected], len(eligible))
    passing = np.count_nonzero(len(eligible) * least[n_selected:] < 1)
    n_untested = round(unselected * passing / max(len(sampled), 1))
    return Evidence(
        matters,
        _adjusted(_TWO_WAYS * np.minimum(given_others, alone), matters, n_untested, sets),
        _adjusted(_TWO_WAYS * given_others, matters, n_untested, sets),
    )


def _ways_to_matter(tests: SetTests, blocks: Indices, classes: Indices, family: int) -> list[Way]:
    """The dearest comes last, when the others have left it least to do."""
    ways: list[Way] = [tests.given_others]
    # With fewer means to compare, a coarse feature stands out more.
    if 0 < blocks.max() < len(blocks) - 1:
        ways.append(tests.between(blocks[classes]).given_others)
    return [*ways, partial(tests.alone_and_given_correlates, alone_below=1 / family)]


def _least_p(ways: list[Way], n_used: int, n_sampled: int, unselected: int, family: int) -> Floats:
    """The least over the ways, with their price. Each is asked only for what could still count."""
    p, price = np.ones(n_used + n_sampled), _FIRST_STEP * len(ways)
    passes = 1 / (price * family)
    for way in ways:
        # Holm's method multiplies a selected column's p-value by more than `unselected`.
        below = np.minimum(p, 1 / (price * (unselected + 1)))
        # The sampled columns are only counted.
        below[n_used:] = np.where(p[n_used:] < passes, 0.0, passes)
        p = np.minimum(p, way(below))
    return price * p


def _part_of(X: Any, rows: Indices, columns: Indices) -> Any:
    """`take` is several times faster than an index on the columns of an array."""
    X = X[:, columns] if sparse.issparse(X) or X.flags.f_contiguous else X.take(columns, axis=1)
    return X if len(rows) == X.shape[0] else X[rows]


def _blocks(sets: list[list[int]], n_classes: int) -> Indices:
    """The coarsest partition: classes that share a set, other than that of all, are one block."""
    parts = [members for members in sets if len(members) < n_classes]
    links = [(members[0], k) for members in parts for k in members] or [(0, 0)]
    graph = sparse.coo_array((np.ones(len(links)), np.transpose(links)), (n_classes, n_classes))
    return np.asarray(connected_components(graph, directed=False)[1])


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
