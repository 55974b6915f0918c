"""The report's figures: which a model gets, and how they are embedded or saved."""

import io
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes

from mrlr_cvx import plots
from mrlr_cvx.cells.branches import Split
from mrlr_cvx.cells.markers import Expression, expression_of
from mrlr_cvx.cells.model import CellModel
from mrlr_cvx.files import Recogniser, atomically, begins_with
from mrlr_cvx.plots.canvas import label
from mrlr_cvx.plots.markers import Block

Drawing = Callable[[], Axes]
MOST_CLASSES, MOST_DOT_PLOTS = 80, 40
_MOST_ROWS, _MOST_SETS = 60, 80
# Text stays text, and the same model gives the same file.
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "text.usetex": False,
    "svg.hashsalt": "",
}
_METADATA = {
    "svg": {"Creator": "mrlr-cvx", "Date": None},
    "pdf": {"Creator": "mrlr-cvx", "CreationDate": None},
}
IS_FIGURE: dict[str, Recogniser] = {
    "svg": begins_with(rb"<\?xml[^>]*>\s*<!DOCTYPE svg.*<dc:title>mrlr-cvx</dc:title>"),
    "pdf": lambda path: b"/Creator (mrlr-cvx)" in path.read_bytes(),
}


def name_of(number: int, split: Split) -> str:
    """Safe as a file's name and as a link's target, whatever the set is called."""
    words = re.findall("[a-z0-9]+", "top" if split.node.name is None else split.node.title.lower())
    return "-".join([f"split-{number:02}", *words])[:50]


def drawings(model: CellModel, splits: list[Split]) -> dict[str, Drawing]:
    """By name. Those that would be too large to read are left out."""
    fit, found = model.classifier, dict[str, Drawing]()
    if (expression := expression_of(model)) is not None:
        marked = [(number, split) for number, split in enumerate(splits) if len(split.markers)]
        for number, split in sorted(marked, key=lambda each: each[1].node.depth)[:MOST_DOT_PLOTS]:
            found[name_of(number, split)] = partial(_dot_plot, model, expression, split)
    if len(fit.classes_) <= MOST_CLASSES:
        if 0 < len(fit.sets_) <= _MOST_SETS and _n_leaves(splits) <= 2 * MOST_CLASSES:
            found["hierarchy"] = partial(plots.plot_hierarchy, fit)
        if len(model.genes()):
            found["coefficients"] = partial(plots.plot_coefficients, fit)
        found["confusion"] = partial(plots.plot_confusion, model.confusion, fit.hierarchy_)
    return found | {"cross-validation": partial(plots.plot_cv, fit)}


def _n_leaves(splits: list[Split]) -> int:
    """In the tree, a set inside several that cross is drawn under each."""
    counts: dict[object, int] = {}
    for node in sorted((split.node for split in splits[::-1]), key=lambda node: len(node.members)):
        counts[node.name] = sum(
            counts.get(name, len(members)) if len(members) > 1 else 1
            for name, members in node.branches
        )
    return max(counts.values())


def _dot_plot(model: CellModel, expression: Expression, split: Split) -> Axes:
    """A row for each class. With too many, one for each branch, and then only those marked."""
    branches = dict(enumerate(split.node.branches))
    n_genes = split.markers["branch"].value_counts().to_dict()
    is_by_class = sum(len(branch.members) for branch in branches.values()) <= _MOST_ROWS
    if len(branches) > _MOST_ROWS:
        branches = {number: branches[number] for number in sorted(n_genes)}
    rows, blocks = list[tuple[Any, list[int]]](), list[Block]()
    for number, (name, members) in branches.items():
        own = [(model.fit.classes[k], [k]) for k in members] if is_by_class else [(name, members)]
        rows += own
        blocks.append(Block(str(name) if len(own) > 1 else "", len(own), n_genes.get(number, 0)))
    names, groups = zip(*rows, strict=True)
    means, shares = (
        pd.DataFrame(table[:, split.markers["position"]], list(names), split.markers.index)
        for table in expression.pooled(groups)[1:]
    )
    if model.recipe.target_sum is None:  # Each feature may have a unit of its own.
        means = ((means - means.min()) / (means.max() - means.min())).fillna(0.0)
        ax = plots.plot_markers(means, shares, blocks, ("Not zero (%)", "Mean, scaled to 0–1"))
    else:
        ax = plots.plot_markers(means, shares, blocks)
    ax.set_title(label(split.node.title), loc="left", size=10, weight="bold")
    return ax


def render(drawing: Drawing, kind: str) -> tuple[bytes, float]:
    """The content of a png, svg or pdf file, and the figure's width in inches."""
    with plt.rc_context(_STYLE):
        figure, buffer = drawing().figure.figure, io.BytesIO()
        try:
            figure.savefig(buffer, format=kind, dpi=150, metadata=_METADATA.get(kind))
        finally:
            plt.close(figure)
    return buffer.getvalue(), figure.get_figwidth()


def save(drawing: Drawing, path: Path) -> None:
    with atomically(path) as temporary:
        temporary.write_bytes(render(drawing, path.suffix[1:])[0])
