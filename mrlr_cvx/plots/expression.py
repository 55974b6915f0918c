"""One feature's values, class by class."""

import numpy as np
import pandas as pd
from matplotlib.artist import setp
from matplotlib.axes import Axes

from mrlr_cvx.hierarchy.sets import Hierarchy
from mrlr_cvx.plots.canvas import axes, colours, label, room_for, tree_order


def plot_expression(
    values: pd.Series, labels: pd.Series, hierarchy: Hierarchy, ax: Axes | None = None
) -> Axes:
    """A violin and the mean for each label, coloured by the largest set that holds it."""
    groups = dict(iter(values.groupby(np.asarray(labels, dtype=object))))
    names = [list(groups)[k] for k in tree_order(hierarchy, groups)]
    tops = hierarchy.children()[0]
    colour_of = {
        name: colour
        for top, colour in zip(tops, colours(len(tops)), strict=True)
        for name in (top, *hierarchy.sets[top])
    }
    ax = axes(ax, 1.5 + 0.35 * len(names), 3.0 + room_for(names))
    for index, name in enumerate(names):
        if groups[name].nunique() > 1:
            violin = ax.violinplot(groups[name].to_numpy(), [index], widths=0.9, showextrema=False)
            setp(violin["bodies"], color=colour_of.get(name, "0.6"), alpha=0.7)
        ax.plot(index, groups[name].mean(), "k_", ms=9)
    ax.set_xticks(range(len(names)), list(map(label, names)), rotation=90, fontsize=9)
    ax.set(title=label(values.name), ylabel="expression")
    return ax
