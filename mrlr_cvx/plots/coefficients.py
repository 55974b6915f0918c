"""The coefficients by feature and class, on a ground that shows where they split a set."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from mrlr_cvx.arrays import Floats, Indices, Mask
from mrlr_cvx.hierarchy.resolution import is_fused
from mrlr_cvx.models.estimator import MultiresolutionEstimator
from mrlr_cvx.plots.canvas import INCHES_PER_ROW, axes, label_grid, room_for, tree_order
from mrlr_cvx.plots.classes import feature_position

_GROUNDS = {
    "splits the set: supported": "#fbc58c",
    "splits the set: undecided": "#cfe3f5",
    "splits the set: untested": "#f7ecb0",
    "fused in the set": "0.9",
    "in no set": "white",
}
_SUPPORTED, _UNDECIDED, _UNTESTED, _FUSED, _NO_SET = range(len(_GROUNDS))
_FRAME, _LARGEST_AREA = "#c8620a", 110


def plot_coefficients(
    model: MultiresolutionEstimator, features: int | Sequence[Hashable] = 40, ax: Axes | None = None
) -> Axes:
    """A dot for each coefficient per standard deviation. Splits are coloured, and fusions grey.

    A class has the colour of the smallest set that holds it. A frame goes round each set whose
    split is supported, which shows a split between two fused blocks too.
    `features` names the rows, or is the number of strongest features to show.
    """
    table = model.feature_resolution()
    names = list(table.index[:features] if isinstance(features, int) else features)
    if not names:
        raise ValueError("The model selected no features, so there is nothing to draw.")
    positions = [feature_position(model, name) for name in names]
    beta = model.coef_.T[positions]
    sets = {name: members for name, members in model.sets_.items() if len(members) > 1}
    is_tested = "undecided" in table
    claims = table["splits"].to_dict() if is_tested else {}
    supported = np.array([[key in claims.get(name, ()) for key in sets] for name in names], bool)
    grounds = _grounds(beta, list(sets.values()), supported, is_tested)

    order = tree_order(model.hierarchy_, model.classes_.tolist())
    width = 2.8 + INCHES_PER_ROW * len(order) + room_for(names)
    ax = axes(ax, width, 0.5 + max(INCHES_PER_ROW * len(names), 2.6) + room_for(model.classes_))
    edges = [np.arange(count + 1) - 0.5 for count in (len(order), len(names))]
    image = to_rgba_array(list(_GROUNDS.values()))[grounds[:, order]]
    ax.pcolormesh(edges[0], edges[1], image, edgecolors="white", linewidth=0.4)
    for members, rows in zip(sets.values(), supported.T, strict=True):
        _frame(ax, np.flatnonzero(rows), np.isin(order, members))
    effect = (beta * model.scale_[positions, None])[:, order]
    largest = max(np.abs(effect).max(), 1e-300)
    rows, columns = np.indices(effect.shape).reshape(2, -1)
    area, faces = _LARGEST_AREA * np.abs(effect) / largest, np.where(effect > 0, "k", "w")
    ax.scatter(columns, rows, area.ravel(), faces.ravel(), edgecolors="k", lw=0.3, zorder=3)
    ax.set(xlim=edges[0][[0, -1]], ylim=edges[1][[-1, 0]])
    label_grid(ax, names, model.classes_[order])
    _legend(ax, {*grounds.ravel().tolist(), *[_SUPPORTED] * int(supported.any())}, largest)
    return ax


def _grounds(beta: Floats, sets: list[list[int]], supported: Mask, is_tested: bool) -> Indices:
    """For each coefficient, a position in `_GROUNDS`."""
    grounds, fused = np.full(beta.shape, _NO_SET), is_fused(beta, sets)
    verdicts = np.where(supported, _SUPPORTED, _UNDECIDED if is_tested else _UNTESTED)
    for index in sorted(range(len(sets)), key=lambda index: -len(sets[index])):
        grounds[:, sets[index]] = np.where(fused[:, index], _FUSED, verdicts[:, index])[:, None]
    return grounds


def _frame(ax: Axes, rows: Indices, is_member: Mask) -> None:
    """A set that crosses another may lie in several runs of columns."""
    runs = np.flatnonzero(np.diff(is_member, prepend=False, append=False)).reshape(-1, 2)
    for row in rows.tolist():
        for start, stop in runs.tolist():
            corner = start - 0.5, row - 0.5
            ax.add_artist(Rectangle(corner, stop - start, 1, fill=False, ec=_FRAME, lw=0.7))


def _legend(ax: Axes, shown: set[int], largest: float) -> None:
    legend: dict[str, Any] = {
        text: Patch(facecolor=colour, edgecolor=_FRAME if index == _SUPPORTED else "0.7", lw=0.7)
        for index, (text, colour) in enumerate(_GROUNDS.items())
        if index in shown
    }
    legend |= {"raises the class": _dot(36, "k"), "lowers the class": _dot(36, "w")}
    for share in (1, 0.4, 0.1):
        size = float(f"{share * largest:.2g}")
        legend[f"{size:g} per SD"] = _dot(_LARGEST_AREA * size / largest, "0.6")
    ax.legend(
        legend.values(), legend, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9
    )


def _dot(area: float, face: str) -> Line2D:
    """As large as a dot of that area in a scatter plot."""
    return Line2D([], [], marker="o", ls="", ms=area**0.5, mfc=face, mec="k", mew=0.4)
