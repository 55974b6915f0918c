"""Adjusted p-values: the least error rate at which each claim would be made.

A fit's choice of what to test has seen the data. So every family counts all the claims that could
have been made, and those that were not tested have p = 1.
"""

import numpy as np

from mrlr_cvx.arrays import Floats


def holm(p: Floats, family_size: int) -> Floats:
    """For the chance of any false claim."""
    order, adjusted = np.argsort(p, kind="stable"), np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * (family_size - np.arange(len(p))))
    return np.minimum(adjusted, 1.0)


def benjamini_hochberg(p: Floats, family_size: int) -> Floats:
    """For the expected share of false claims, in each column."""
    order, adjusted = np.argsort(p, axis=0, kind="stable"), np.empty(p.shape)
    scaled = np.take_along_axis(p, order, 0) * family_size / np.arange(1, len(p) + 1)[:, None]
    np.put_along_axis(adjusted, order, np.minimum.accumulate(scaled[::-1])[::-1], 0)
    return np.minimum(adjusted, 1.0)


def benjamini_bogomolov(p: Floats, family_size: int) -> Floats:
    """The same share on average over the columns that have a claim, so that none has by chance.

    At the rate q, Benjamini–Hochberg picks r of the L columns by their least adjusted values, and
    runs inside each of those at the rate q r / L.
    """
    if not p.size:
        return p
    inside, n_columns = benjamini_hochberg(p, family_size), p.shape[1]
    rate_for = np.sort(benjamini_hochberg(inside.min(axis=0)[:, None], n_columns)[:, 0])
    shares = np.arange(1, n_columns + 1) / n_columns
    # rate_for[r] picks r + 1 columns.
    # The least over r of max(rate_for[r], inside / shares[r]) is where the two cross.
    crossing = (rate_for * shares).searchsorted(inside)
    sides = (np.clip(r, 0, n_columns - 1) for r in (crossing - 1, crossing))
    least: Floats = np.min([np.maximum(rate_for[r], inside / shares[r]) for r in sides], axis=0)
    return np.minimum(least, 1.0)
