"""The levels of a model's labels, from coarse to fine, and its held-out accuracy at each."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mrlr_cvx.arrays import Mask
from mrlr_cvx.cells.labelling import NOVELTY, RESERVED, THRESHOLD, Labeller
from mrlr_cvx.hierarchy.label_table import LabelTable

if TYPE_CHECKING:
    from mrlr_cvx.models.classifier_cv import MultiresolutionClassifierCV


def levels_of(
    table: LabelTable, classifier: "MultiresolutionClassifierCV", columns: Sequence[str]
) -> dict[str, list[str | None]]:
    """The label columns, or with only one, the sets that hold each class, from the largest down."""
    classes, sets = classifier.classes_.tolist(), classifier.sets_
    parents: Mapping[Any, Mapping[Hashable, Any]] = table.levels
    if not parents:
        by_size = sorted(sets, key=lambda name: -len(sets[name]))
        chains = [[name for name in by_size if k in sets[name]] for k in range(len(classes))]
        parents = {
            f"{columns[-1]}_level{depth + 1}": {
                label: [*chain, label][min(depth, len(chain))]
                for label, chain in zip(classes, chains, strict=True)
            }
            for depth in range(max(map(len, chains)))
        }
    levels = {name: [found.get(label) for label in classes] for name, found in parents.items()}
    named = (levels | {columns[-1]: classes}).items()
    return {
        f"{name}_level" if name in (*RESERVED, NOVELTY) else name: values for name, values in named
    }


def held_out_results(
    classifier: "MultiresolutionClassifierCV", levels: Mapping[str, list[str | None]], y: pd.Series
) -> tuple[dict[str, float], pd.DataFrame]:
    """At each level, over the cells whose label is known that far."""
    classes = classifier.classes_.tolist()
    labeller, tested = (
        Labeller(classes, classifier.sets_, levels),
        ~np.isnan(classifier.cv_proba_[:, 0]),
    )
    predicted, allowed = (
        labeller(classifier.cv_proba_[tested], THRESHOLD),
        labeller.allowed(y[tested]),
    )
    confusion = pd.crosstab(y[tested].to_numpy(), predicted["fine_label"].to_numpy())
    confusion = confusion.reindex(index=classes, columns=classes, fill_value=0)
    return level_accuracy(levels, predicted, allowed), confusion.rename_axis(
        index=None, columns=None
    )


def level_accuracy(
    levels: Mapping[str, list[str | None]], predicted: pd.DataFrame, allowed: Mask
) -> dict[str, float]:
    """`allowed` marks the classes that each cell's true label leaves open."""
    accuracy = {}
    for name, values in levels.items():
        codes, labels = pd.factorize(np.array(values, dtype=object))
        first = codes[allowed.argmax(axis=1)]
        known = (first >= 0) & ~(allowed & (codes != first[:, None])).any(axis=1)
        if known.any():
            right = predicted[name].to_numpy()[known] == labels[first[known]]
            accuracy[name] = float(right.mean())
    return accuracy


def class_scores(confusion: pd.DataFrame) -> pd.DataFrame:
    """For each true class that has cells. Its rows are true classes, and its columns predicted."""
    confusion = confusion[confusion.any(axis=1)]
    right = pd.Series(
        [confusion.at[name, name] for name in confusion.index], confusion.index, float
    )
    cells, called = confusion.sum(axis=1), confusion.sum(axis=0)[confusion.index]
    shares = {
        "precision": right / called,
        "recall": right / cells,
        "F1": 2 * right / (cells + called),
    }
    return pd.DataFrame({"cells": cells} | shares)
