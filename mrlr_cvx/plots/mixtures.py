"""Plots of a fitted `NestedMixtureRegression`."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from mrlr_cvx.mixture.estimator import NestedMixtureRegression
from mrlr_cvx.mixture.summaries import component_names
from mrlr_cvx.plots.canvas import INCHES_PER_ROW, axes, colours, label_grid, room_for


def plot_mixture_coefficients(model: NestedMixtureRegression, ax: Axes | None = None) -> Axes:
    """The selected variables' coefficients. Lines part the levels, and strong effects from weak."""
    table = model.variable_table().dropna(subset="level")
    if table.empty:
        raise ValueError("The model selected no variables, so there is nothing to draw.")
    coef = table.filter(like="coef_")
    names = [f"{name} ({effect})" for name, effect in table["effect"].items()]
    ax = axes(
        ax, 2.2 + 0.45 * coef.shape[1] + room_for(names), 1.6 + 1.2 * INCHES_PER_ROW * len(coef)
    )
    limit = np.abs(coef.to_numpy()).max()
    image = ax.imshow(coef, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    for edge in np.cumsum(model.n_components_)[:-1]:
        ax.axvline(edge - 0.5, color="k", lw=1)
    for edge in np.flatnonzero(np.diff(table["level"].to_numpy(int))):
        ax.axhline(edge + 0.5, color="k", lw=1)
    label_grid(ax, names, coef.columns.str.removeprefix("coef_"))
    ax.tick_params(axis="x", rotation=0)
    ax.set(xlabel="level.component")
    ax.figure.colorbar(image, ax=ax, label="coefficient")
    return ax


def plot_mixture_flow(
    model: NestedMixtureRegression, X: Any, y: ArrayLike, ax: Axes | None = None
) -> Axes:
    """How the rows, each in its most probable component, pass from groups to subgroups."""
    labels, counts = model.assign(X, y), model.n_components_
    if len(counts) < 2:
        raise ValueError("The model has one level, so there is no flow to draw.")
    ax = axes(ax, 1.5 + 2.5 * len(counts), 4.5)
    orders, tops = [np.arange(counts[0])], []
    for parents in model.parents_:  # Children stand beside their parents.
        orders.append(np.argsort(np.argsort(orders[-1])[parents], kind="stable"))
    for level, names in enumerate(component_names(counts)):
        sizes = np.bincount(labels[level], minlength=counts[level])
        spaced = sizes[orders[level]] + 0.15 * len(labels[0]) / counts[level]
        tops.append((np.cumsum(spaced) - spaced)[np.argsort(orders[level])])
        ax.bar(level, sizes, 0.3, tops[-1], color="0.88", edgecolor="0.4", zorder=2)
        for name, top, size in zip(names, tops[-1], sizes, strict=True):
            ax.text(level, top + size / 2, f"{name}: {size}", ha="center", va="center", size=9)

    along = np.linspace(0, 1, 40)
    ease = along**2 * (3 - 2 * along)
    for level, (coarse, fine) in enumerate(pairwise(labels)):
        leaving, arriving = tops[level].copy(), tops[level + 1].copy()
        for group, colour in zip(orders[level], colours(counts[level]), strict=True):
            for child in orders[level + 1]:
                flow = np.count_nonzero((coarse == group) & (fine == child))
                upper = leaving[group] + ease * (arriving[child] - leaving[group])
                ax.fill_between(
                    level + 0.15 + 0.7 * along, upper, upper + flow, color=colour, alpha=0.5, lw=0
                )
                leaving[group] += flow
                arriving[child] += flow
    ax.invert_yaxis()
    ax.set_xticks(range(len(counts)), [f"level {level + 1}" for level in range(len(counts))])
    ax.set(yticks=[], frame_on=False)
    return ax
