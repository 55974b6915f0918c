"""Scoring a model on cells whose types are known."""

import json
import os
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mrlr_cvx.cells.labelling import UNASSIGNED, Labeller
from mrlr_cvx.cells.levels import class_scores, level_accuracy
from mrlr_cvx.cells.model import CellModel
from mrlr_cvx.cells.sources import OpenSource, as_source, open_cells
from mrlr_cvx.cells.storage import load
from mrlr_cvx.files import PathLike
from mrlr_cvx.messages import listing, option, suggestion
from mrlr_cvx.tables import as_labels, find_column, read_table, with_header_as_row

_BINS = [0, 0.7, 0.8, 0.9, 0.95, 0.99, 1]


@dataclass(frozen=True, repr=False)
class Evaluation:
    """
    accuracy : at each level, over the cells whose true label is known that far
    classes : each true class's cells, precision, recall and F1, by `fine_label`
    assigned : the share of the cells of known types whose `label` is not "Unassigned"
    calibration : of those, by their probability: cells, mean probability, and the share right
    confusion : true labels by `fine_label`
    unknown : for each true label that the model lacks, its cells and the share given a class
    """

    accuracy: dict[str, float]
    classes: pd.DataFrame
    assigned: float
    calibration: pd.DataFrame
    confusion: pd.DataFrame
    unknown: pd.DataFrame

    @property
    def macro_f1(self) -> float:
        return float(self.classes["F1"].mean())

    @property
    def overconfidence(self) -> float:
        """The mean probability of the assigned labels, less the share of them that are right."""
        bins = self.calibration
        excess = (bins["cells"] * (bins["probability"] - bins["right"])).sum()
        return float(excess / bins["cells"].sum()) if len(bins) else np.nan

    def __repr__(self) -> str:
        levels = ", ".join(f"{name} {share:.3f}" for name, share in self.accuracy.items())
        flag = option("--map", "names=")
        parts = {
            f"Accuracy: {levels}\nMacro-F1: {self.macro_f1:.3f}": self.classes,
            f"{self.assigned:.1%} of the cells get a label. Its probability is off by "
            f"{self.overconfidence:+.3f} on average:": self.calibration,
            "True labels (rows) by predicted classes:": self.confusion.loc[:, self.confusion.any()],
            f"Labels that the model lacks, unless {flag} pairs them with its own:": self.unknown,
        }
        return "\n\n".join(
            f"{title}\n{table.to_string(float_format='%.3f')}" if len(table) else title
            for title, table in parts.items()
            if table is not self.unknown or len(table)
        )


def evaluate(
    model: CellModel | PathLike, query: Any, labels: Any, names: Any = None, **options: Any
) -> Evaluation:
    """Annotate a query, and compare with its own labels.

    labels : the query's column of labels, or the labels themselves
        Each is a class or a set of the model, in any letter case, or else a type that it lacks.
    names : {the query's label: the model's}, or a JSON file of that, or a table of two columns
    options : those of `CellModel.annotate`
    """
    model = model if isinstance(model, CellModel) else load(model)
    source, labeller = as_source(query), model.labeller
    named = (labels, options.get("within"), options.get("vote"))
    with open_cells(source, [name for name in named if isinstance(name, str)]) as cells:
        given = _truth(cells.obs, labels)
        truth = _in_the_models_words(given, labeller.names, _pairs(names, given))
        predicted = model.annotate(OpenSource(**vars(source), cells=cells), **options)
    predicted = predicted.reset_index(drop=True)
    is_known = truth.isin(labeller.names)
    lacking = predicted["label"].isin(model.fit.classes).groupby(truth.mask(is_known))
    unknown = lacking.agg(["size", "mean"]).set_axis(["cells", "given a class"], axis=1)
    guesses = predicted["fine_label"].astype(object).fillna(UNASSIGNED)
    confusion = pd.crosstab(truth, guesses).rename_axis(index=None, columns=None)
    columns = [*model.fit.classes, *confusion.columns.intersection([UNASSIGNED])]
    rows = [*(name for name in labeller.names if name in confusion.index), *unknown.index]
    confusion = confusion.reindex(index=list(dict.fromkeys(rows)), columns=columns, fill_value=0)

    truth, predicted = truth[is_known], predicted[is_known]
    is_assigned, allowed = (predicted["label"] != UNASSIGNED).to_numpy(), labeller.allowed(truth)
    return Evaluation(
        level_accuracy(model.levels, predicted, allowed),
        class_scores(confusion.loc[confusion.index.isin(model.fit.classes)]),
        float(is_assigned.mean()),
        _calibration(labeller, predicted[is_assigned], allowed[is_assigned]),
        confusion,
        unknown.rename_axis(None),
    )


def _calibration(labeller: Labeller, predicted: pd.DataFrame, allowed: Any) -> pd.DataFrame:
    """A label finer than the true one could only be found wrong, so all such are left out."""
    claimed = labeller.allowed(predicted["label"].astype(object))
    right = ~(allowed & ~claimed).any(axis=1)
    judged = claimed.sum(axis=1) >= allowed.sum(axis=1)
    table = pd.DataFrame({"probability": predicted["probability"], "right": right})[judged]
    bins = table.groupby(pd.cut(table["probability"], _BINS), observed=True)
    return bins.mean().assign(cells=bins.size()).iloc[:, [2, 0, 1]].rename_axis(None)


def _truth(obs: pd.DataFrame, labels: Any) -> pd.Series:
    if isinstance(labels, str):
        labels = obs[find_column(labels, obs.columns)]
    elif isinstance(labels, pd.Series) and labels.index.is_unique:
        labels = labels.reindex(obs.index) if obs.index.isin(labels.index).any() else labels
    if len(labels) != len(obs):
        raise ValueError(f"There are {len(labels)} labels, but the query has {len(obs)} cells.")
    return as_labels(labels, [UNASSIGNED]).reset_index(drop=True)


def _pairs(names: Any, truth: pd.Series) -> Mapping[Any, Any]:
    pairs = {} if names is None else names
    if isinstance(names, str | os.PathLike) and Path(names).suffix.lower() == ".json":
        try:
            pairs = json.loads(Path(names).read_bytes())
        except ValueError as error:
            raise ValueError(f'{names} must be JSON like {{"theirs": "ours"}}: {error}') from error
    elif isinstance(names, str | os.PathLike | pd.DataFrame):
        table = with_header_as_row(names if isinstance(names, pd.DataFrame) else read_table(names))
        if table.shape[1] != 2:
            raise ValueError("The map needs two columns: the query's labels, then the model's.")
        has_header = str(table.iat[0, 0]).casefold() not in set(truth.dropna().str.casefold())
        pairs = dict(table.to_numpy(object)[int(has_header) :].tolist())
    if not isinstance(pairs, Mapping | pd.Series) or any(np.ndim(v) for _, v in pairs.items()):
        raise ValueError('The map gives one of the model\'s labels for each: {"theirs": "ours"}.')
    return dict(pairs)


def _in_the_models_words(
    truth: pd.Series, known: list[Hashable], pairs: Mapping[Any, Any]
) -> pd.Series:
    spelt = {str(name).casefold(): name for name in known} | {name: name for name in known}

    def ours(label: str) -> Hashable | None:
        return spelt.get(label, spelt.get(label.casefold()))

    theirs, targets = (as_labels(list(side)) for side in (pairs.keys(), pairs.values()))
    mapping = dict(zip(theirs.str.casefold(), targets, strict=True)) if pairs else {}
    for target in targets.dropna():
        if ours(target) is None:
            raise ValueError(f"The model has no label {target!r}. {suggestion(target, known)}")
    renamed = {}
    for label in truth.dropna().unique():
        target = mapping.get(label.casefold(), label)
        renamed[label] = np.nan if pd.isna(target) else ours(target) or label
    if not set(renamed.values()) & set(known):
        raise ValueError(
            f"The query's labels, such as {listing(renamed, 3)}, are none of the model's, such as "
            f"{listing(known, 3)}. Pair them with {option('--map FILE', 'names=')}."
        )
    return truth.map(renamed).astype(object)
