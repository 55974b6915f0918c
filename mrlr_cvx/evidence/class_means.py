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
from mrlr_cvx.averages import class_means, class_sums

# The supremum is taken over these θ, for a column of unit variance. That loses about 1% of it.
_TILTS = np.geomspace(1e-3, 20.0, 36)
_N_BINS = 64
# A group's mean counts as if a tenth of a row's variance were shared by all its rows.
_SHARED = 0.1


def p_values(
    columns: Floats, classes: Indices, groups: Indices | None, trust: Floats | float = 1.0
) -> Floats:
    """`trust` is the share of each class's squared mean that counts."""
    spread = columns.std(axis=0)
    varies = spread > 1e-9 * np.abs(columns).max(axis=0)
    columns = (columns - columns.mean(axis=0)) / np.where(varies, spread, np.inf)
    counts, means = np.bincount(classes), class_means(columns, classes)
    whole, means = counts @ means**2, means * np.sqrt(trust)
    # An adjusted mean also carries the normal error of its slopes, so no lighter tail is believed.
    rate = np.minimum(_rate(columns, means), means**2 / 2)
    found = chdtrc(len(counts) - 1, 2.0 * counts @ rate)
    if groups is not None:
        trusted = counts @ means**2 / np.maximum(whole, 1e-300)
        found = np.maximum(found, _between_groups(columns, classes, groups, trusted))
    return np.asarray(found)


def _rate(columns: Floats, means: Floats) -> Floats:
    """I(t) for each mean. Rows are pooled into bins, which narrow to single rows in the tails."""
    n = len(columns)
    edges = np.unique(np.round(n * expit(np.linspace(-1, 1, _N_BINS + 1) * np.log(4 * n))))
    sizes = np.diff(edges)[:, None]
    bins = np.add.reduceat(np.sort(columns, axis=0), edges[:-1].astype(int)) / sizes
    rate, shares = np.zeros(means.shape), sizes[:, 0] / n
    for sign, end in ((1.0, bins[-1]), (-1.0, bins[0])):
        # Measured from the end of the range, nothing overflows.
        values, targets = sign * (bins - end), sign * (means - end)
        for tilt in _TILTS:
            cumulant = np.log(shares @ np.exp(np.maximum(tilt * values, -700.0)))
            np.maximum(rate, tilt * targets - cumulant, out=rate)
    return rate


def _between_groups(columns: Floats, classes: Indices, groups: Indices, trust: Floats) -> Floats:
    """The analysis of variance of pseudobulk: the rows of one class and group are one mean."""
    _, first, units = np.unique(
        groups * (classes.max() + 1) + classes, return_index=True, return_inverse=True
    )
    sizes, values = np.bincount(units), class_means(columns, units)
    weights, owner = 1.0 / (1.0 / sizes + _SHARED), classes[first]
    totals = np.bincount(owner, weights)
    fitted = class_sums(values, owner, weights / totals[owner])[owner]
    between = trust * (weights @ (fitted - weights @ values / weights.sum()) ** 2)
    within = np.maximum(weights @ (values - fitted) ** 2, 1e-12)
    freedom = len(totals) - 1, len(sizes) - len(totals)
    if not freedom[1]:  # Each class comes from one group, so nothing tells the two apart.
        return np.ones(columns.shape[1])
    return np.asarray(fdtrc(*freedom, (between / freedom[0]) / (within / freedom[1])))
