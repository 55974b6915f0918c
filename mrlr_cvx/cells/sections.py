"""What the report says: a section for each split, then the classes, the genes and the tuning."""

from collections.abc import Hashable, Iterator, Mapping

import pandas as pd

from mrlr_cvx.cells import markup
from mrlr_cvx.cells.branches import Split
from mrlr_cvx.cells.figures import MOST_DOT_PLOTS, Drawing, name_of, render
from mrlr_cvx.cells.markers import expression_of, most_expressed, with_expression
from mrlr_cvx.cells.markup import element, some_names
from mrlr_cvx.cells.model import CellModel
from mrlr_cvx.plots.canvas import tree_order

_MOST_GENES, _LEAST_P = 2000, 1e-300
_FORMATS = {
    "effect": "#.2g", "adjusted p": ".2g", "cells": ",.0f", "share in branch": ".0%",
    "share in rest": ".0%", "precision": ".3f", "recall": ".3f", "F1": ".3f",
}  # fmt: skip
_HEADINGS = {
    "highest_in": "largest coefficient in",
    "p_adjusted": "adjusted p",
    "favours": "coefficients favour",
}
_UNTESTED = (
    "This model's splits are untested. The genes below are the fit's own pattern, and many of "
    "them may be chance. Fit the model again to test them."
)
_TESTED = (
    "A set's markers are genes that are shown to tell its classes apart, at a false split rate of "
    "{rate:g}. Evidence “given the others” holds even when the other genes are known. Evidence "
    "“alone” is weaker: another gene might do the same job."
)
_EFFECT = (
    "The effect is the spread of a gene's coefficients in the set, per standard deviation of the "
    "gene. It is not a fold change. Each branch gets the markers that favour it most."
)
_DOTS = (
    "In a dot plot, a dot's area is the share of cells in which the gene is not zero, and its "
    "colour is the mean over all cells of the class. A branch is shaded under its own markers. "
    "The tables compare the branch's cells with the rest of the set, and name the classes of "
    "that set which express the gene most."
)
_NO_GENES = "There is no evidence that any one gene matters."
_TOP = (
    "The top split has no test of its own: the p-value is for the claim that the gene matters "
    "anywhere. The effect is between the branches' mean coefficients."
)


def report(
    model: CellModel, splits: list[Split], n_left_out: int, figures: Mapping[str, Drawing]
) -> str:
    def figure(name: str, description: str) -> str:
        if name not in figures:
            return element("p", f"{description}: left out, as it would be too large to read.")
        return markup.image(description, *render(figures[name], "png"))

    parts = [element("pre", repr(model)), *_contents(model, splits)]
    if model.fit.sets:
        parts += [element("h2", "Hierarchy"), figure("hierarchy", "The tree of sets")]
    parts += [element("h2", "Markers of each split", "markers"), *_guide(model)]
    for number, split in enumerate(splits):
        name, title = name_of(number, split), split.node.title
        parts += [element("h3", title, name), element("p", " ".join(_findings(model, split)))]
        if name in figures:
            parts.append(figure(name, f"Markers of {title}"))
        elif len(split.markers) and model.memory is not None:
            parts.append(element("p", f"Only the {MOST_DOT_PLOTS} coarsest splits are drawn."))
        if len(split.markers):
            parts.append(_table(model, _markers(model, split)))
    if n_left_out:
        parts.append(element("p", f"{n_left_out} more sets are left out of this report."))
    parts += [
        element("h2", "Accuracy of each class", "classes"),
        element("p", "By cross-validation. A dash means that there were no cells to count."),
        _table(model, _scores(model)),
        element("p", "The same cells by labelled and predicted class, shaded by share of the row."),
        figure("confusion", "The confusion matrix"),
        element("h2", "Coefficients", "coefficients"),
    ]
    if len(model.genes()):
        about = (
            "The strongest genes. A dot's area is a coefficient per standard deviation (SD) of the "
            "gene, and not its expression. Grey blocks have one coefficient, which does not prove "
            "their classes alike."
        )
        parts += [element("p", about), figure("coefficients", "Coefficients by gene and class")]
    else:
        parts.append(element("p", _NO_GENES))
    parts += [
        element("h2", "All genes", "genes"),
        *_genes(model),
        element("h2", "Choice of the penalties", "penalties"),
        element("p", "γ removes genes, and λ fuses them. The star marks the pair that was chosen."),
        figure("cross-validation", "Held-out deviance by penalty"),
    ]
    return markup.page(parts)


def _contents(model: CellModel, splits: list[Split]) -> list[str]:
    entries = [("markers", 0, "Markers of each split", "")]
    for number, split in enumerate(splits):
        count = _count(split.n_claims, "gene")
        if model.fit.false_split_rate is None:
            count += ", untested"
        elif not split.n_claims:
            count = "no evidence"
        entries.append((name_of(number, split), 1 + split.node.depth, split.node.title, count))
    entries += [
        ("classes", 0, "Accuracy of each class", ""),
        ("coefficients", 0, "Coefficients", ""),
        ("genes", 0, "All genes", ""),
        ("penalties", 0, "Choice of the penalties", ""),
    ]
    return [element("h2", "Contents"), markup.contents(entries)]


def _guide(model: CellModel) -> list[str]:
    rate = model.fit.false_split_rate
    values = _DOTS if model.memory else "This model's file holds no expression, so none is shown."
    texts = [_UNTESTED if rate is None else _TESTED.format(rate=rate), _EFFECT, values]
    return [element("p", text) for text in texts]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _findings(model: CellModel, split: Split) -> Iterator[str]:
    node, is_tested = split.node, model.fit.false_split_rate is not None
    names = [branch.name for branch in node.branches]
    if len(names) == 1:
        yield f"It has the classes of {names[0]}, whose section gives the markers."
        return
    branches = f" in {len(names)} branches" * (len(names) != len(node.members))
    yield f"{len(node.members)} classes{branches}: {some_names(names)}."
    if not split.n_claims:
        yield (
            "There is no evidence that a gene tells them apart. More cells might give some."
            if is_tested
            else "The fit gives them one coefficient for each gene, which is untested."
        )
        return
    claim = "supported here" if node.name is not None else "shown to matter"
    claim = claim if is_tested else "in the fit here, untested"
    yield f"{_count(split.n_claims, 'gene')} {claim}, with {len(split.markers)} listed."
    if split.unmarked:
        yield f"None of them favours {some_names(split.unmarked)} over the other branches."
    if node.name is None and is_tested:
        yield _TOP


def _markers(model: CellModel, split: Split) -> pd.DataFrame:
    node, markers, classes = split.node, split.markers, model.fit.classes
    branches = [node.branches[number] for number in markers["branch"]]
    table = markers.filter(["effect", "favours", "p_adjusted", "evidence", "frequency"])
    table.insert(0, "branch", [str(branch.name) for branch in branches])
    if (expression := expression_of(model)) is not None:
        members, rows = node.members, []
        for branch, j in zip(branches, markers["position"], strict=True):
            rest = sorted({*members} - {*branch.members})
            _, means, shares = expression.pooled([branch.members, rest])
            most = most_expressed(expression.means[members, j], [classes[k] for k in members])
            rows.append((*shares[:, j], *means[:, j], most))
        columns = [
            f"{what} in {where}" for what in ("share", "mean") for where in ("branch", "rest")
        ]
        table = table.join(pd.DataFrame(rows, table.index, [*columns, "most_expressed_in"]))
    return table.rename_axis("gene").reset_index()


def _scores(model: CellModel) -> pd.DataFrame:
    classes = model.fit.classes
    order = [classes[k] for k in tree_order(model.fit.hierarchy, classes)]
    return model.class_scores().reindex(order).rename(index=str).rename_axis("class").reset_index()


def _genes(model: CellModel) -> list[str]:
    genes = with_expression(model.genes(), model)
    if genes.empty:
        return [element("p", _NO_GENES)]
    set_of = {
        frozenset(model.fit.classes[k] for k in members): name
        for name, members in model.fit.sets.items()
        if len(members) > 1
    }

    def briefly(classes: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
        key = frozenset(classes)
        return (f"all of {set_of[key]}",) if key in set_of else classes

    columns = (
        "strength resolution most_expressed_in highest_in splits undecided p_adjusted frequency"
    )
    shown = genes.head(_MOST_GENES).filter(columns.split())
    shown["highest_in"] = shown["highest_in"].map(briefly)
    about = (
        f"{len(shown):,} of {_count(len(genes), 'gene')}, strongest first. A coarse gene is fused "
        "in every set, a fine gene splits every set, and a mixed gene splits some."
    )
    if model.fit.false_split_rate is None:
        about += " These splits are untested."
    return [element("p", about), markup.FILTER, _table(model, shown.reset_index())]


def _table(model: CellModel, table: pd.DataFrame) -> str:
    most = "largest mean in" if model.recipe.target_sum is None else "most expressed in"
    if "p_adjusted" in table:  # Smaller ones are rounded to 0.
        table = table.assign(p_adjusted=table["p_adjusted"].clip(lower=_LEAST_P))
    return markup.table(table.rename(columns=_HEADINGS | {"most_expressed_in": most}), _FORMATS)
