"""The dot plot of marker genes: the share of cells that express each, and its mean."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.patches import Rectangle

from mrlr_cvx.plots.canvas import INCHES_PER_ROW, axes, label, label_grid, room_for

_FULL_AREA, _PITCH, _BLUE = 150, 1.15 * INCHES_PER_ROW, "#24557f"
# The legends keep their size, in inches, however many rows and genes there are.
_LEGEND_WIDTH, _LEGEND_HEIGHT = 1.75, 1.15


class Block(NamedTuple):
    """The next `n_rows` rows, and the next `n_genes` columns, which are their markers."""

    name: str
    n_rows: int
    n_genes: int


def plot_markers(
    means: pd.DataFrame,
    shares: pd.DataFrame,
    blocks: Sequence[Block] = (),
    titles: tuple[str, str] = ("Cells expressing (%)", "Mean expression"),
    ax: Axes | None = None,
) -> Axes:
    """Both tables are classes × genes. A dot's area is the share, and its colour the mean.

    Each of `blocks` is shaded, and named on the right. `titles` head the two legends.
    """
    if means.empty or means.shape != shares.shape:
        raise ValueError("Give means and shares of the same classes and genes, at least one each.")
    n_rows, n_genes = means.shape
    width, height = _PITCH * n_genes, _PITCH * n_rows
    margin = 0.25 + room_for(block.name for block in blocks)
    is_new = ax is None
    left, below = 0.3 + 1.1 * room_for(means.index), 0.3 + 1.25 * room_for(means.columns)
    size = left + width + margin + _LEGEND_WIDTH, 0.35 + max(height + below, _LEGEND_HEIGHT + 0.3)
    ax = axes(ax, *size)
    if is_new:  # A layout engine would stretch the grid to the height of the legends.
        ax.figure.figure.set_layout_engine("none")
        bottom = size[1] - 0.35 - height
        ax.set_position((left / size[0], bottom / size[1], width / size[0], height / size[1]))
    rows, columns = np.indices(means.shape).reshape(2, -1)
    values, areas = means.to_numpy().ravel(), _FULL_AREA * shares.to_numpy().ravel()
    # On a straight scale, one abundant gene would leave all the others pale.
    norm = PowerNorm(0.7, vmin=min(values.min(), 0))
    dots = ax.scatter(
        columns, rows, areas, values, cmap="Reds", norm=norm, edgecolors="0.3", lw=0.3, zorder=3
    )
    ax.set(xlim=(-0.5, n_genes - 0.5), ylim=(n_rows - 0.5, -0.5))
    label_grid(ax, means.index, means.columns)
    _shade(ax, blocks)

    width, height = ax.get_position().size * ax.figure.figure.get_size_inches()
    _size_legend(ax.inset_axes(_box(width, height, margin, 0.2, 0.22)), titles[0])
    bar = ax.figure.colorbar(
        dots, ax.inset_axes(_box(width, height, margin, 0.9, 0.12)), orientation="horizontal"
    )
    bar.ax.set_title(titles[1], size=8, pad=4)
    bar.ax.tick_params(labelsize=8, length=2)
    return ax


def _box(
    width: float, height: float, right: float, down: float, tall: float
) -> tuple[float, float, float, float]:
    """From inches beside the top right corner of the axes, to shares of the axes."""
    wide = _LEGEND_WIDTH - 0.35
    return 1 + (right + 0.1) / width, 1 - (down + tall) / height, wide / width, tall / height


def _shade(ax: Axes, blocks: Sequence[Block]) -> None:
    top = left = -0.5
    for block in blocks:
        if block.n_genes:
            size = block.n_genes, block.n_rows
            ax.add_artist(Rectangle((left, top), *size, fc="#dce8f4", ec=_BLUE, lw=0.6, zorder=2))
        ax.annotate(
            label(block.name), (1, top + block.n_rows / 2), (5, 0), ("axes fraction", "data"),
            "offset points", va="center", size=9, color=_BLUE,
        )  # fmt: skip
        top, left = top + block.n_rows, left + block.n_genes
        ax.axhline(top, color="0.8", lw=0.5, zorder=1)


def _size_legend(ax: Axes, title: str) -> None:
    percents = np.array([10, 25, 50, 75, 100])
    places = range(len(percents))
    ax.scatter(places, [0] * len(places), _FULL_AREA * percents / 100, "0.6", ec="0.3", lw=0.3)
    ax.set_xticks(places, list(map(str, percents)), size=8)
    ax.tick_params(length=0)
    ax.set(xlim=(-0.5, len(places) - 0.5), yticks=[], frame_on=False)
    ax.set_title(title, size=8, pad=2)
