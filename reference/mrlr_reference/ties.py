"""Groups of classes whose coefficients are equal. Tied sets that share a class form one group."""

import numpy as np
from numpy.typing import NDArray

from mrlr_reference.checks import Array

Leaders = NDArray[np.intp]


def tie_leaders(sets: list[list[int]], is_tied: NDArray[np.bool_], n_classes: int) -> Leaders:
    """For each row and class, the first class of its group. `is_tied` has a column a set."""
    leaders = np.tile(np.arange(n_classes), (len(is_tied), 1))
    used = np.flatnonzero(is_tied.any(axis=0))
    blocks = [np.ix_(np.flatnonzero(is_tied[:, index]), np.array(sets[index])) for index in used]
    while any(np.ptp(leaders[block], axis=1).any() for block in blocks):
        for block in blocks:
            leaders[block] = leaders[block].min(axis=1, keepdims=True)
    return leaders


def keeps_ties(rows: Array, leaders: Leaders) -> bool:
    return bool((rows == np.take_along_axis(rows, leaders, axis=1)).all())


def tie(rows: Array, leaders: Leaders) -> Array:
    """The nearest rows that keep the ties: each group takes its mean."""
    group = (leaders + rows.shape[1] * np.arange(len(rows))[:, None]).ravel()
    means = np.bincount(group, rows.ravel())[group] / np.bincount(group)[group]
    return np.asarray(means).reshape(rows.shape)
