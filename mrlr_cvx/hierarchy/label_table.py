"""Reading classes and sets from a table's label columns, ordered coarse to fine."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import pandas as pd

from mrlr_cvx.inputs import check_class_count
from mrlr_cvx.messages import listing, suggestion


class LabelTable:
    """
    classes : the fine classes, sorted
    sets, weights : each coarse label's classes, and 0 for a set that repeats an earlier one
    labels : each row's class, or its narrowest set, or NaN
    levels : for each coarse column, the label of each class that has one
    """

    def __init__(
        self, table: pd.DataFrame, columns: Sequence[Hashable] | None, classes: Iterable[Hashable]
    ) -> None:
        table = _with_numbers_named(_select(pd.DataFrame(table), columns).astype(object))
        group = table.groupby(list(table.columns), dropna=False, sort=False).ngroup().to_numpy()
        # A path is the labels of one kind of row, as {column: label}, without the missing ones.
        paths = [
            row.dropna().to_dict() for _, row in table[~pd.Index(group).duplicated()].iterrows()
        ]
        finest = [next(reversed(path.values()), None) for path in paths]
        coarse = _coarse_names(paths, finest, table.columns) - set(classes)
        self.classes = sorted({*finest} - coarse - {None}, key=lambda k: (isinstance(k, str), k))

        check_class_count(len(self.classes))

        self.levels: dict[Hashable, dict[Hashable, Hashable]] = {}
        self.sets: dict[Hashable, list[Hashable]] = {}
        self.weights: dict[Hashable, float] = {}
        names: dict[tuple[Hashable, Hashable], Hashable] = {}
        for column in table.columns[:-1]:
            self.levels[column] = self._parents(column, paths, finest)
            for label in sorted(set(self.levels[column].values()), key=str):
                names[column, label] = self._add_set(column, label)

        def name_of(path: dict[Hashable, Hashable], label: Hashable) -> Hashable:
            """A set may have been renamed, so look a coarse label up by its column."""
            if table.columns[-1] in path and label not in coarse:
                return label
            column = next((column for column in path if path[column] == label), None)
            return names.get((column, label), label)

        by_group = dict(zip(pd.unique(group), map(name_of, paths, finest), strict=True))
        self.labels = pd.Series(group, table.index, name=table.columns[-1]).map(by_group)

    def _parents(
        self, column: Hashable, paths: list[dict[Hashable, Hashable]], finest: list[Any]
    ) -> dict[Hashable, Hashable]:
        parents: dict[Hashable, set[Hashable]] = {label: set() for label in self.classes}
        for path, label in zip(paths, finest, strict=True):
            if label in parents and column in path:
                parents[label].add(path[column])
        for label, found in parents.items():
            if len(found) > 1:
                raise ValueError(
                    f"The label {label!r} is under {listing(sorted(found, key=str), 3)} in the "
                    f"column {column!r}. Order the columns coarse to fine, give each class one "
                    "parent per column, and mark unknown labels as missing."
                )
        return {label: found.pop() for label, found in parents.items() if found}

    def _add_set(self, column: Hashable, label: Hashable) -> Hashable:
        members = [k for k, parent in self.levels[column].items() if parent == label]
        if members == [label] or self.sets.get(label) == members:
            return label
        name = f"{label} ({column})" if label in self.sets or label in self.classes else label
        self.weights[name] = 0.0 if members in self.sets.values() else 1.0
        self.sets[name] = members
        return name


def is_name(label: Hashable) -> bool:
    """Numbers, such as those of clusters, repeat between levels by chance, and mean no set."""
    return isinstance(label, str) and not label.lstrip("-").replace(".", "", 1).isdigit()


def _with_numbers_named(table: pd.DataFrame) -> pd.DataFrame:
    """Put the column's name before coarse numbers that another column has too."""
    seen, table = set(table.iloc[:, -1].dropna()), table.copy()
    for column in reversed(table.columns[:-1]):
        labels = set(table[column].dropna())
        if not all(map(is_name, labels & seen)):
            table[column] = (f"{column} " + table[column].astype(str)).where(table[column].notna())
        seen |= labels
    return table


def _select(table: pd.DataFrame, columns: Sequence[Hashable] | None) -> pd.DataFrame:
    chosen = [columns] if isinstance(columns, str) else list(table if columns is None else columns)
    for column in chosen:
        if column not in table:
            raise ValueError(f"There is no column {column!r}. {suggestion(column, table.columns)}")
    if not chosen or len(set(chosen)) < len(chosen):
        raise ValueError("Name each label column once, from coarse to fine.")
    return table[chosen]


def _coarse_names(
    paths: list[dict[Hashable, Hashable]], finest: list[Any], columns: Sequence[Hashable]
) -> set[Hashable]:
    fine_column, n_columns = columns[-1], len(columns)
    below: dict[Hashable, set[Hashable]] = {}
    for path, end in zip(paths, finest, strict=True):
        for label in set(path.values()) - {end}:
            below.setdefault(label, set()).add(end)
    # "NK" beside its only subtype "NK bright" is a class: as a coarse label it would mean "bright".
    fine = {path[fine_column] for path in paths if fine_column in path}
    coarse = {label for label, ends in below.items() if len(ends) > 1 or label not in fine}
    # A fine label that is not under the set of its own name is a class.
    rows = [list(path.values()) for path in paths if fine_column in path and len(path) == n_columns]
    return coarse - {labels[-1] for labels in rows if labels[-1] not in labels[:-1]}
