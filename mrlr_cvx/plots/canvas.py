"""What the plots share: new axes, labels, colours and the order of classes."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from mrlr_cvx.hierarchy.sets import Hierarchy

INCHES_PER_ROW, _INCHES_PER_LETTER, _LONGEST_LABEL = 0.2, 0.075, 44


def axes(ax: Axes | None, width: float, height: float) -> Axes:
    return plt.subplots(figsize=(width, height), layout="constrained")[1] if ax is None else ax


def label(name: object) -> str:
    """A name as plain text, never as mathematics, shortened in the middle if it is very long."""
    # A control character would make an SVG file unreadable.
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    half = _LONGEST_LABEL // 2
    if len(text) > _LONGEST_LABEL:
        text = f"{text[: half - 1]}…{text[-half:]}"
    return text.replace("$", r"\$")


def room_for(names: Iterable[object]) -> float:
    """The inches that the longest label takes."""
    return _INCHES_PER_LETTER * max((len(label(name)) for name in names), default=0)


def colours(count: int) -> list[Any]:
    """Colours that are easy to tell apart, and none of them grey."""
    paired = [plt.get_cmap("tab20")(index) for index in range(20) if index not in (14, 15)]
    if count <= len(paired):
        return (paired[::2] + paired[1::2])[:count]
    return [plt.get_cmap("hsv")(0.618 * index % 1) for index in range(count)]


def tree_order(hierarchy: Hierarchy, classes: Iterable[Hashable]) -> list[int]:
    """Positions in `classes`, ordered so that the members of a set are neighbours."""

    seen: set[Hashable] = set()  # Where sets cross, very many paths can lead to one.

    def leaves(name: Hashable) -> Iterator[Hashable]:
        seen.add(name)
        sets, others = hierarchy.children(name)
        for inner in sets:
            if inner not in seen:
                yield from leaves(inner)
        yield from others

    position = {name: k for k, name in enumerate(classes)}
    return [
        position[name] for name in dict.fromkeys([*leaves(None), *position]) if name in position
    ]


def label_grid(ax: Axes, rows: Iterable[object], columns: Iterable[object]) -> None:
    row_labels, column_labels = list(map(label, rows)), list(map(label, columns))
    ax.set_yticks(range(len(row_labels)), row_labels, fontsize=9)
    ax.set_xticks(range(len(column_labels)), column_labels, rotation=90, fontsize=9)
    ax.tick_params(length=0)
