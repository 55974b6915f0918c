"""Sets of classes from how alike their mean rows are."""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy.cluster.hierarchy import linkage, to_tree
from scipy.spatial.distance import squareform
from sklearn.metrics.pairwise import euclidean_distances

from mrlr_cvx.arrays import Floats

# A branch is a set if it forms at no more than this share of the distance at which its parent does.
_TIGHT = 0.8


def learned_sets(
    means: Floats, noise: Floats, classes: Sequence[Hashable]
) -> dict[Hashable, list[Hashable]]:
    """The tight branches of an average-linkage tree, outer ones first.

    `noise` is what sampling adds to the squared length of each class's mean.
    """
    if len(classes) < 3:
        return {}
    squares = euclidean_distances(means, squared=True)
    distances = np.sqrt(np.maximum(squares - noise - noise[:, None], 0.01 * squares))
    root = to_tree(linkage(squareform(distances, checks=False), "average"))
    sets: dict[Hashable, list[Hashable]] = {}
    waiting = [(root.left, root.dist), (root.right, root.dist)]
    while waiting:
        node, outer = waiting.pop(0)
        if not node.is_leaf():
            if node.dist <= _TIGHT * outer:
                members = [classes[k] for k in sorted(node.pre_order())]
                sets[_name(members, len(sets))], outer = members, node.dist
            waiting += [(node.left, outer), (node.right, outer)]
    return sets


def _name(members: list[Hashable], index: int) -> str:
    more = f" and {len(members) - 2} more" if len(members) > 2 else ""
    return f"set {index + 1}: {members[0]}, {members[1]}{more}"
