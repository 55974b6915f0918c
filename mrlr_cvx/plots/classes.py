"""Plots with a row or column for each class."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mrlr_cvx.hierarchy.resolution import is_fused
from mrlr_cvx.hierarchy.sets import Hierarchy
from mrlr_cvx.messages import suggestion
from mrlr_cvx.models.estimator import MultiresolutionEstimator
from mrlr_cvx.plots.canvas import (
    INCHES_PER_ROW,
    axes,
    colours,
    label,
    label_grid,
    room_for,
    tree_order,
)

_UNFUSED = to_rgba("0.93")


def feature_position(model: MultiresolutionEstimator, feature: Hashable) -> int:
    names: list[Any] = getattr(model, "feature_names_in_", np.arange(model.n_features_in_)).tolist()
    if feature not in names:
        raise ValueError(f"The model has no feature {feature!r}. {suggestion(feature, names)}")
    return int(names.index(feature))


def plot_coefficients(
    model: MultiresolutionEstimator, features: int | Sequence[Hashable] = 40, ax: Axes | None = None
) -> Axes:
    """Each coefficient, coloured by the largest set it is fused in, with a dot for its size.

    `features` names the rows, or is the number of strongest features to show.
    """
    names = list(
        model.feature_resolution().index[:features] if isinstance(features, int) else features
    )
    if not names:
        raise ValueError("The model selected no features, so there is nothing to draw.")
    positions = [feature_position(model, name) for name in names]
    beta = model.coef_.T[positions]
    sets = {name: members for name, members in model.sets_.items() if len(members) > 1}
    colour_of = dict(zip(sets, colours(len(sets)), strict=True))
    image, shown = np.tile(_UNFUSED, (*beta.shape, 1)), np.full(beta.shape, -1)
    for index, name in sorted(enumerate(sets), key=lambda item: (len(sets[item[1]]), -item[0])):
        cells = np.ix_(
            np.flatnonzero(is_fused(beta, [sets[name]])[:, 0] & beta.any(axis=1)),
            np.array(sets[name]),
        )
        image[cells], shown[cells] = to_rgba(colour_of[name], 0.7), index

    order = tree_order(model.hierarchy_, model.classes_.tolist())
    width = 2.2 + INCHES_PER_ROW * len(order) + room_for(names) + room_for(sets)
    ax = axes(ax, width, 1.2 + max(INCHES_PER_ROW * len(names), 2.0) + room_for(model.classes_))
    edges = [np.arange(count + 1) - 0.5 for count in (len(order), len(names))]
    ax.pcolormesh(edges[0], edges[1], image[:, order], edgecolors="white", linewidth=0.4)
    effect = (beta * model.scale_[positions, None])[:, order]
    rows, columns = np.indices(effect.shape).reshape(2, -1)
    area = 110 * np.abs(effect.ravel()) / max(np.abs(effect).max(), 1e-300)
    ax.scatter(columns, rows, area, np.where(effect.ravel() > 0, "k", "w"), edgecolors="k", lw=0.3)
    ax.set(xlim=edges[0][[0, -1]], ylim=edges[1][[-1, 0]])
    label_grid(ax, names, model.classes_[order])

    legend: dict[str, Any] = {
        f"fused in {label(name)}": Patch(color=colour_of[name], alpha=0.7)
        for index, name in enumerate(sets)
        if index in shown
    }
    legend["not fused"] = Patch(color=_UNFUSED)
    for text, face in (("raises the class", "k"), ("lowers the class", "w")):
        legend[text] = Line2D([], [], marker="o", ls="", mfc=face, mec="k", mew=0.5)
    ax.legend(
        legend.values(), legend, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9
    )
    return ax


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
    side = 1.0 + 1.6 * INCHES_PER_ROW * len(counts) + room_for(counts.index)
    ax = axes(ax, side, side)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for row, column in np.argwhere(shares > 0):
        ink = "w" if shares[row, column] > 0.6 else "k"
        ax.text(column, row, counts.iat[row, column], ha="center", va="center", size=7, color=ink)
    label_grid(ax, counts.index, counts.columns)
    ax.set(xlabel="predicted", ylabel="labelled")
    return ax
