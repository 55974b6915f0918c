"""Plots with a row or column for each class."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mrlr_cvx.hierarchy.sets import Hierarchy
from mrlr_cvx.messages import suggestion
from mrlr_cvx.models.estimator import MultiresolutionEstimator
from mrlr_cvx.plots.canvas import INCHES_PER_ROW, axes, label, label_grid, room_for, tree_order


def feature_position(model: MultiresolutionEstimator, feature: Hashable) -> int:
    names: list[Any] = getattr(model, "feature_names_in_", np.arange(model.n_features_in_)).tolist()
    if feature not in names:
        raise ValueError(f"The model has no feature {feature!r}. {suggestion(feature, names)}")
    return int(names.index(feature))


def plot_hierarchy(source: Hierarchy | MultiresolutionEstimator, ax: Axes | None = None) -> Axes:
    """The sets as a tree, with classes on the right. Where sets cross, a class appears twice."""
    hierarchy = source if isinstance(source, Hierarchy) else source.hierarchy_
    known = [] if isinstance(source, Hierarchy) else source.classes_.tolist()
    leaves: list[Hashable] = []
    forks: list[tuple[Hashable, int, float, list[tuple[float, int | None]]]] = []

    def place(name: Hashable, depth: int) -> float:
        sets, classes = hierarchy.children(name)
        if name is None:
            classes += [other for other in known if other not in hierarchy.classes]
        branches: list[tuple[float, int | None]] = [(place(s, depth + 1), depth + 1) for s in sets]
        branches += [(len(leaves) + index, None) for index in range(len(classes))]
        leaves.extend(classes)
        forks.append((name, depth, (branches[0][0] + branches[-1][0]) / 2, branches))
        return forks[-1][2]

    if not hierarchy.classes and not known:
        raise ValueError("The hierarchy is empty, so there is nothing to draw.")
    place(None, 0)
    depths = range(1 + max(fork[1] for fork in forks))
    # A branch is as long as the longest name written on any branch of its depth.
    x = np.cumsum([0.3 + room_for(f[0] or "" for f in forks if f[1] == depth) for depth in depths])
    end = x[-1] + 0.3
    ax = axes(ax, end + room_for(leaves) + 0.6, 0.6 + 1.15 * INCHES_PER_ROW * len(leaves))
    for name, depth, y, branches in forks:
        heights = [height for height, _ in branches]
        ax.vlines(x[depth], min(heights), max(heights), color="0.55", lw=1)
        stops = [end if below is None else x[below] for _, below in branches]
        ax.hlines(heights, x[depth], stops, color="0.55", lw=1)
        if name is not None:
            ax.text(x[depth] - 0.06, y - 0.05, label(name), ha="right", va="bottom", size=9, c="C0")
    label_grid(ax, leaves, [])
    ax.yaxis.tick_right()
    ax.tick_params(length=0)
    ax.set(xlim=(x[0] - 0.1, end), ylim=(len(leaves) - 0.5, -1), frame_on=False)
    return ax


def plot_confusion(counts: pd.DataFrame, hierarchy: Hierarchy, ax: Axes | None = None) -> Axes:
    """A table of true classes (rows) by predicted ones, shaded by the share of each row."""
    order = tree_order(hierarchy, counts.index)
    counts = counts.iloc[order, order]
    shares = counts.div(counts.sum(axis=1).clip(lower=1), axis=0).to_numpy()
    pitch = max(INCHES_PER_ROW, room_for([counts.to_numpy().max()]))
    side = 1.0 + max(pitch * len(counts), 1.6) + room_for(counts.index)
    ax = axes(ax, side, side)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for row, column in np.argwhere(shares > 0):
        ink = "w" if shares[row, column] > 0.6 else "k"
        ax.text(column, row, counts.iat[row, column], ha="center", va="center", size=7, color=ink)
    label_grid(ax, counts.index, counts.columns)
    ax.set(xlabel="predicted", ylabel="labelled")
    return ax
