"""A model's hierarchy as a list of splits, each with markers for all of its branches."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from mrlr_cvx.arrays import Floats, Mask
from mrlr_cvx.cells.markers import expression_of
from mrlr_cvx.cells.model import CellModel
from mrlr_cvx.evidence.claims import favoured_classes
from mrlr_cvx.hierarchy.resolution import spreads
from mrlr_cvx.plots.canvas import tree_order

MOST_SPLITS, MOST_MARKERS = 150, 60
_USUAL_MARKERS, _MOST_OF_A_BRANCH = 30, 6


class Branch(NamedTuple):
    name: Hashable
    members: list[int]


class Node(NamedTuple):
    """A set, or with the name None, all classes. A set of one class is just that class."""

    name: Hashable
    depth: int
    branches: list[Branch]

    @property
    def members(self) -> list[int]:
        return list(dict.fromkeys(k for branch in self.branches for k in branch.members))

    @property
    def title(self) -> str:
        return "Top split" if self.name is None else str(self.name)


@dataclass(frozen=True, eq=False)
class Split:
    """
    n_claims : the genes that are supported here, or in an untested model, that the fit uses here
    markers : some of them, by branch, as rows of `CellModel.splits` with two more columns:
        `position` among the selected genes, and the number of the `branch` that the gene marks
    unmarked : the branches that none of the genes favours
    """

    node: Node
    n_claims: int
    markers: pd.DataFrame
    unmarked: list[Hashable]


def splits_of(model: CellModel) -> tuple[list[Split], int]:
    """The first splits in tree order, and the number of the others."""
    nodes = _nodes(model)
    tests = None if model.fit.false_split_rate is None else model.splits()
    first = [_split(model, node, tests) for node in islice(nodes, MOST_SPLITS)]
    return first, sum(1 for _ in nodes)


def _nodes(model: CellModel) -> Iterator[Node]:
    """Each once, although a set may lie inside two that cross."""
    hierarchy, classes, sets = model.fit.hierarchy, model.fit.classes, model.fit.sets
    order, seen = tree_order(hierarchy, classes), set()

    def below(name: Hashable, depth: int) -> Iterator[Node]:
        seen.add(name)
        inner = [key for key in hierarchy.children(name)[0] if len(sets.get(key, ())) > 1]
        branches = [Branch(key, sorted(sets[key], key=order.index)) for key in inner]
        lone = set(order if name is None else sets[name]).difference(*(sets[key] for key in inner))
        branches += [Branch(classes[k], [k]) for k in order if k in lone]
        # With one set around all classes, that set's split is the top one.
        if is_shown := name is not None or len(branches) > 1:
            yield Node(name, depth, branches)
        for key in inner:
            if key not in seen:
                yield from below(key, depth + is_shown)

    return below(None, 0)


def _split(model: CellModel, node: Node, tests: pd.DataFrame | None) -> Split:
    rows = model.fit.coef.T * model.fit.scale[:, None]
    by_branch = _by_branch(rows, node)
    if node.name is None:
        claims = _top_claims(model, node, by_branch)
    elif tests is None:
        claims = _differences(model, rows, node.members, model.fit.classes)
    else:
        claims = tests[(tests["set"] == node.name) & tests["supported"]].set_index("gene")
    position_of = {gene: j for j, gene in enumerate(model.fit.features)}
    positions = np.array([position_of[gene] for gene in claims.index], dtype=int)

    favours = _favoured_branches(rows[positions], by_branch[positions], node)
    agrees = favours
    if (expression := expression_of(model)) is not None:
        means = expression.pooled([branch.members for branch in node.branches]).means.T[positions]
        agrees = means == means.max(axis=1, keepdims=True)
    chosen = _share_out(_margins(rows[positions], node), favours, agrees)
    markers = claims.assign(position=positions).iloc[list(chosen)].assign(branch=[*chosen.values()])
    unmarked = [node.branches[b].name for b in np.flatnonzero(~favours.any(axis=0))]
    return Split(node, len(claims), markers.sort_values("branch", kind="stable"), unmarked)


def _by_branch(rows: Floats, node: Node) -> Floats:
    """Each branch's mean coefficient, rounded so that fused branches are exactly alike."""
    offsets = rows - rows[:, node.members[:1]]
    means = [offsets[:, branch.members].mean(axis=1) for branch in node.branches]
    return np.column_stack(means).round(12)


def _favoured_branches(rows: Floats, by_branch: Floats, node: Node) -> Mask:
    """Genes × branches. In a set, a favoured branch also holds a class that the gene favours."""
    favours, members = np.zeros(by_branch.shape, dtype=bool), node.members
    numbers, classes = list(range(len(node.branches))), range(rows.shape[1])
    for marks, row, means in zip(favours, rows, by_branch, strict=True):
        high = set(members if node.name is None else favoured_classes(row, members, classes))
        favoured = set(favoured_classes(means, numbers, numbers))
        marks[:] = [
            b in favoured and not high.isdisjoint(node.branches[b].members) for b in numbers
        ]
    return favours


def _margins(rows: Floats, node: Node) -> Floats:
    """By a branch's lower median, so that the marker of one class does not stand for them all."""
    medians = np.column_stack(
        [np.quantile(rows[:, members], 0.5, axis=1, method="lower") for _, members in node.branches]
    )
    return np.asarray(medians - medians.mean(axis=1, keepdims=True))


def _differences(
    model: CellModel, rows: Floats, members: list[int], names: list[Hashable]
) -> pd.DataFrame:
    """The genes whose coefficients differ between those columns of `rows`."""
    favours = [favoured_classes(row, members, names) for row in rows]
    table = pd.DataFrame(
        {"effect": spreads(rows, [members])[:, 0], "favours": favours, "evidence": "untested"},
        index=model.fit.features,
    )
    return table[table["effect"] > 0]


def _top_claims(model: CellModel, node: Node, by_branch: Floats) -> pd.DataFrame:
    """The top split has no test of its own, so the claim is only that a gene matters."""
    names = [branch.name for branch in node.branches]
    table = _differences(model, by_branch, list(range(len(names))), names)
    if model.fit.false_split_rate is None:
        return table
    tests = model.genes().filter(["p_adjusted", "frequency"])
    return table.join(tests, how="inner").assign(evidence="matters")


def _share_out(margins: Floats, favours: Mask, agrees: Mask) -> dict[int, int]:
    """{gene: branch}, from tables of genes × branches. The branches take turns.

    Each takes genes that favour it, by their margin. Unless it would get none, it takes only those
    that it also expresses most.
    """
    n_branches = margins.shape[1]
    queues = {}
    for branch in np.argsort(favours.sum(axis=0), kind="stable").tolist():  # The poorest first.
        ranked = np.lexsort((-margins[:, branch], ~agrees[:, branch]))
        queues[branch] = ranked[favours[ranked, branch]].tolist()
    chosen: dict[int, int] = {}
    for turn in range(min(max(_USUAL_MARKERS // n_branches, 2), _MOST_OF_A_BRANCH)):
        for branch, queue in queues.items():
            gene = next(
                (j for j in queue if j not in chosen and (agrees[j, branch] or not turn)), None
            )
            if gene is not None and len(chosen) < MOST_MARKERS:
                chosen[gene] = branch
    return chosen
