"""Named coarse sets of classes."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd

from mrlr_cvx.hierarchy.label_table import LabelTable, is_name
from mrlr_cvx.inputs import check_penalty, check_set_count
from mrlr_cvx.messages import listing, suggestion

RENUMBERING = (
    "scikit-learn's wrappers, such as cross_val_predict, voting, stacking and bagging, renumber y "
    "from 0. Inside one, list exactly the classes of y in Hierarchy(..., classes=)."
)


class Hierarchy:
    """Coarse sets, which may nest, cross, and leave classes out.

    Parameters
    ----------
    sets : {name: members}
        A member is a class or another set, and a number is always a class.
        A set that lists its own name holds a class of that
        name. A plain list of lists gets the names "set 0", "set 1" and so on.
    weights : {name: wₗ}
        The weight of a set in the penalty; 1 by default.
    classes : classes that are known to exist
        A fit accepts that these have no rows. Any other member without rows is taken for a typo.
        List them all inside a scikit-learn wrapper that renumbers y, such as cross_val_predict.

    Attributes
    ----------
    sets : {name: the classes in it, at any depth}
    weights : {name: wₗ}
    classes : every class that is named
    """

    def __init__(
        self,
        sets: Mapping[Any, Iterable[Hashable]] | Iterable[Iterable[Hashable]] = (),
        *,
        weights: Mapping[Any, float] | None = None,
        classes: Iterable[Hashable] = (),
    ) -> None:
        self.sets = _flatten(_named_members(sets))
        self.weights = dict.fromkeys(self.sets, 1.0)
        for name, weight in (weights or {}).items():
            if name not in self.sets:
                raise ValueError(f"weights names no set {name!r}. {suggestion(name, self.sets)}")
            self.weights[name] = check_penalty(f"The weight of {name!r}", weight)
        self._known = tuple(classes)
        members = (member for members in self.sets.values() for member in members)
        self.classes = tuple(dict.fromkeys([*self._known, *members]))

    @property
    def listed(self) -> tuple[Hashable, ...]:
        """The classes that were given as `classes`."""
        return self._known

    def is_coarse(self, label: Hashable) -> bool:
        """Whether the label names a set, and not a class."""
        return is_name(label) and label not in self.sets.get(label, [label])

    def numbered(self, classes: Sequence[Hashable]) -> Hierarchy:
        """The same sets, with each class replaced by its position in `classes`."""
        sets = self.index_sets(classes)
        return Hierarchy(sets, weights=self.weights, classes=range(len(classes)))

    @classmethod
    def from_table(
        cls,
        table: pd.DataFrame,
        columns: Sequence[Hashable] | None = None,
        *,
        classes: Iterable[Hashable] = (),
    ) -> Hierarchy:
        """Read label columns, coarse to fine. Each coarse label is the set of the classes below it.

        A fine label that repeats the name of a set with several other members, such as "T" beside
        "CD4 T" and "CD8 T", is a coarse label and not a class, unless `classes` lists it.
        """
        read = LabelTable(table, columns, classes)
        return cls(read.sets, weights=read.weights, classes=read.classes)

    @staticmethod
    def finest_labels(
        table: pd.DataFrame,
        columns: Sequence[Hashable] | None = None,
        *,
        classes: Iterable[Hashable] = (),
    ) -> pd.Series:
        """The y to go with `from_table`: each row's class, or its set if the class is missing."""
        return LabelTable(table, columns, classes).labels

    def index_sets(
        self, classes: Iterable[Hashable], *, may_lack: Iterable[Hashable] = ()
    ) -> dict[Hashable, list[int]]:
        """Each set as positions in `classes`, which is what `solve` takes."""
        position = {label: k for k, label in enumerate(classes)}
        allowed = {*position, *self._known, *may_lack}
        for name, members in self.sets.items():
            for member in members:
                if member not in allowed:
                    are_numbers = all(isinstance(label, int) for label in position)
                    raise ValueError(
                        f"The set {name!r} has the member {member!r}, which is neither a class of "
                        f"y nor a set. {suggestion(member, [*position, *self.sets])} If it is a "
                        "class with no rows here, list it in Hierarchy(..., classes=)."
                        + (f" {RENUMBERING}" if are_numbers else "")
                    )
        found = {
            name: [position[member] for member in members if member in position]
            for name, members in self.sets.items()
        }
        return {name: members for name, members in found.items() if members}

    def children(self, name: Hashable = None) -> tuple[list[Hashable], list[Hashable]]:
        """The largest sets inside a set (by default, inside everything), and its other classes."""
        members = {key: frozenset(classes) for key, classes in self.sets.items()}
        # Of two sets with the same classes, the one given first is the outer one.
        rank = {key: (len(members[key]), -index) for index, key in enumerate(members)}

        def inside(inner: Hashable, outer: Hashable) -> bool:
            return outer is None or (rank[inner] < rank[outer] and members[inner] <= members[outer])

        below = [key for key in members if inside(key, name)]
        largest = [key for key in below if not any(inside(key, other) for other in below)]
        covered = frozenset().union(*(members[key] for key in largest))
        classes = self.classes if name is None else self.sets[name]
        return largest, [label for label in classes if label not in covered]

    def _lines(self, name: Hashable) -> Iterator[str]:
        sets, classes = self.children(name)
        for index, child in enumerate([*sets, *classes]):
            last = index == len(sets) + len(classes) - 1
            yield f"{'└──' if last else '├──'} {child}"
            if index < len(sets):
                yield from (("    " if last else "│   ") + line for line in self._lines(child))

    def __str__(self) -> str:
        """A tree. Where sets cross, a class appears under each."""
        return "\n".join(["all", *self._lines(None)])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def __repr__(self) -> str:
        return f"Hierarchy({ ({name: list(members) for name, members in self.sets.items()})!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hierarchy) and vars(self) == vars(other)


def _named_members(sets: Any) -> dict[Hashable, list[Hashable]]:
    example = "{'T': ['CD4', 'CD8']}"
    if isinstance(sets, pd.DataFrame):
        raise ValueError("For a table of labels, use Hierarchy.from_table(table).")
    if not isinstance(sets, Iterable) or isinstance(sets, str):
        raise ValueError(f"A hierarchy is a dict of named sets, such as {example}, not {sets!r}.")
    if not isinstance(sets, Mapping):
        sets = {f"set {index}": members for index, members in enumerate(sets)}
    check_set_count(len(sets))
    named = {}
    for name, given in sets.items():
        listed = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
        members = list(given) if listed else []
        if not members or not all(isinstance(member, Hashable) for member in members):
            raise ValueError(
                f"The set {name!r} must be a non-empty list of classes or names of sets, "
                f"as in {example}, not {given!r}."
            )
        named[name] = [m.item() if isinstance(m, np.generic) else m for m in members]
    return named


def _flatten(named: dict[Hashable, list[Hashable]]) -> dict[Hashable, tuple[Hashable, ...]]:
    subsets = {
        name: [
            member for member in members if is_name(member) and member in named and member != name
        ]
        for name, members in named.items()
    }
    flat: dict[Hashable, tuple[Hashable, ...]] = {}
    try:
        for name in TopologicalSorter(subsets).static_order():
            classes = (
                label
                for member in named[name]
                for label in (flat[member] if member in subsets[name] else [member])
            )
            flat[name] = tuple(dict.fromkeys(classes))
    except CycleError as error:
        raise ValueError(
            f"The sets {listing(error.args[1][1:])} contain each other. Remove one from the other."
        ) from None
    return {name: flat[name] for name in named}
