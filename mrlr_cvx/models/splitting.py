"""From a classifier's `cv` to the folds that can be fitted and scored."""

import math
import numbers
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

from mrlr_cvx.messages import listing
from mrlr_cvx.models.folds import Fold
from mrlr_cvx.models.parts import Training

AUTO_FOLDS = 5
# This many held-out rows choose the penalties about as well as more would.
_ENOUGH_ROWS, _ENOUGH_A_CLASS = 1000, 30


def folds_needed(training: Training) -> int | None:
    """How many of `AUTO_FOLDS` folds hold out enough rows, or None if it takes them all."""
    weights = training.weights[~training.labels.is_coarse]
    n_rows = weights.sum() ** 2 / (weights @ weights)  # Fewer if a few have most of the weight.
    enough = max(_ENOUGH_ROWS, _ENOUGH_A_CLASS * training.labels.n_classes)
    needed = math.ceil(AUTO_FOLDS * enough / n_rows - 1e-9)
    return needed if needed < AUTO_FOLDS else None


def make_splitter(cv: Any, training: Training, groups: Any, random_state: Any) -> Any:
    if not isinstance(cv, numbers.Integral):
        return check_cv(cv, training.labels.codes, classifier=True)
    most = int(np.bincount(training.labels.codes).max())
    if groups is not None:
        most = min(most, len(np.unique(groups)))
    if most < 2:
        raise ValueError(
            "Cross-validation needs a class with two rows or more, and if there are groups, "
            "two groups or more. Use MultiresolutionClassifier."
        )
    kind = StratifiedKFold if groups is None else StratifiedGroupKFold
    return kind(min(int(cv), most), shuffle=True, random_state=random_state)


def make_folds(
    splitter: Any, X: Any, training: Training, groups: Any, classes: NDArray[Any], most: int | None
) -> tuple[list[Fold], NDArray[Any]]:
    """Up to `most` folds, and the classes that some of them have no training rows of."""
    with warnings.catch_warnings():  # The warning below names the classes; this one does not.
        warnings.filterwarnings("ignore", "The least populated class")
        splits = list(splitter.split(X, training.labels.codes, groups))[:most]
    rows = np.arange(X.shape[0])
    folds = [Fold(training.part(X, rows[train]), rows[test]) for train, test in splits]
    times_seen = sum(np.isin(range(len(classes)), fold.train.classes) for fold in folds)
    rare = classes[np.flatnonzero(times_seen < len(folds))]
    folds = [
        fold
        for fold in folds
        if len(fold.train.classes) > 1 and len(training.informative(fold.test, fold.train.classes))
    ]
    if not folds:
        raise ValueError(
            "No split trains on two classes and tests on one of them. "
            "Use other folds, or groups that do not coincide with the classes."
        )
    if len(rare):
        warnings.warn(
            f"Some folds have no training rows of {listing(rare)}. There, such "
            "rows count as errors and stay out of the deviance. The final fit has them all.",
            stacklevel=4,
        )
    return folds, rare
