"""The test that a column has the same mean in every class.

If the labels are exchangeable, a class of m rows is m draws from the pooled column. By Chernoff's
bound its mean reaches t with probability at most exp(−m I(t)), where I(t) = sup θt − log E exp(θx).
The statistic 2 Σₖ mₖ I(tₖ) is then close to χ² with K − 1 degrees of freedom. For a normal column
it is the analysis of variance, and for a binary one the G-test. Unlike the first, it is not misled
by a gene that is seldom seen, and is seen once in a rare class.
"""

import numpy as np
from scipy.special import chdtrc, expit, fdtrc

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.averages import class_means

# The supremum is taken over these θ, for a column of unit variance. That loses about 1% of it.
_TILTS = np.geomspace(1e-3, 20.0, 36)
_N_BINS = 64
# The terms of so many columns, at every θ, stay in the cache.
_COLUMNS_AT_ONCE = 32
# A group's mean counts as if a tenth of a row's variance were shared by all its rows.
_SHARED = 0.1


def p_values(
    columns: Floats, classes: Indices, groups: Indices | None, trust: Floats | float = 1.0
) -> Floats:
    """`trust` is the share of each class's squared mean that counts."""
    counts, means = np.bincount(classes), class_means(columns, classes)
    mean, ordered = counts @ means / len(classes), np.sort(columns, axis=0)
    largest = np.maximum(-ordered[0], ordered[-1])
    ordered -= mean
    spread = np.sqrt(np.einsum("ij,ij->j", ordered, ordered) / len(classes))
    unit = np.where(spread > 1e-9 * largest, spread, np.inf)
    (shares, bins), means = _binned(ordered), (means - mean) / unit
    whole, means = counts @ means**2, means * np.sqrt(trust)
    # An adjusted mean also carries the normal error of its slopes, so no lighter tail is believed.
    rate = np.minimum(_rate(shares, bins / unit, means), means**2 / 2)
    found = chdtrc(len(counts) - 1, 2.0 * counts @ rate)
    if groups is not None:
        trusted = counts @ means**2 / np.maximum(whole, 1e-300)
        found = np.maximum(
            found, _between_groups((columns - mean) / unit, classes, groups, trusted)
        )
    return np.asarray(found)


def _binned(ordered: Floats) -> tuple[Floats, Floats]:
    """Each bin's share of the sorted rows, and its mean. Bins narrow to one row in the tails."""
    n = len(ordered)
    edges = np.unique(np.round(n * expit(np.linspace(-1, 1, _N_BINS + 1) * np.log(4 * n))))
    sizes = np.diff(edges)
    return sizes / n, np.add.reduceat(ordered, edges[:-1].astype(int)) / sizes[:, None]


def _rate(shares: Floats, bins: Floats, means: Floats) -> Floats:
    """I(t) for each mean, in columns that have the values `bins` in those shares of their rows."""
    rate, tilts = np.zeros(means.shape), _TILTS[:, None, None]
    for start in range(0, means.shape[1], _COLUMNS_AT_ONCE):
        at = np.s_[:, start : start + _COLUMNS_AT_ONCE]
        for sign, end in ((1.0, bins[at][-1]), (-1.0, bins[at][0])):
            # Measured from the end of the range, nothing overflows.
            values, targets = sign * (bins[at] - end), sign * (means[at] - end)
            powers = np.maximum(tilts * values, -100.0)
            cumulants = np.log(shares @ np.exp(powers, out=powers))
            rate[at] = np.maximum(rate[at], (tilts * targets - cumulants[:, None]).max(axis=0))
    return rate


def _between_groups(columns: Floats, classes: Indices, groups: Indices, trust: Floats) -> Floats:
    """The analysis of variance of pseudobulk: the rows of one class and group are one mean."""
    _, first, units = np.unique(
        groups * (classes.max() + 1) + classes, return_index=True, return_inverse=True
    )
    sizes, values = np.bincount(units), class_means(columns, units)
    weights, owner = 1.0 / (1.0 / sizes + _SHARED), classes[first]
    n_classes, fitted = classes.max() + 1, class_means(values, owner, weights)[owner]
    between = trust * (weights @ (fitted - weights @ values / weights.sum()) ** 2)
    within = np.maximum(weights @ (values - fitted) ** 2, 1e-12)
    freedom = n_classes - 1, len(sizes) - n_classes
    if not freedom[1]:  # Each class comes from one group, so nothing tells the two apart.
        return np.ones(columns.shape[1])
    return np.asarray(fdtrc(*freedom, (between / freedom[0]) / (within / freedom[1])))
