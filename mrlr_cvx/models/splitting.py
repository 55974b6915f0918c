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
_ROWS_TO_REPORT, _RAREST_TO_REPORT = 5000, 10


def folds_to_tune(training: Training) -> int:
    """How many of `AUTO_FOLDS` folds hold out enough rows to choose the penalties."""
    enough = max(_ENOUGH_ROWS, _ENOUGH_A_CLASS * training.labels.n_classes)
    return _folds_holding(enough / _effective_rows(training))


def folds_to_report(training: Training) -> int:
    """How many hold out enough rows, in all and of the rarest class, to report accuracies."""
    rarest = training.labels.known_weight(np.sign(training.weights)).min()
    share = max(_ROWS_TO_REPORT / _effective_rows(training), _RAREST_TO_REPORT / max(rarest, 1))
    return max(_folds_holding(share), folds_to_tune(training))


def _effective_rows(training: Training) -> float:
    """Fewer than there are, if a few have most of the weight."""
    weights = training.weights[~training.labels.is_coarse]
    return float(weights.sum() ** 2 / (weights @ weights))


def _folds_holding(share: float) -> int:
    return min(math.ceil(AUTO_FOLDS * share - 1e-9), AUTO_FOLDS)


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
