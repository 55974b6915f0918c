"""What the two classifiers share: reading the training data, predicting, and reading the fit."""

import numbers
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from mrlr_cvx.arrays import Floats, Mask
from mrlr_cvx.hierarchy.renumbering import classes_behind
from mrlr_cvx.hierarchy.resolution import model_size, resolution_table, strongest_first
from mrlr_cvx.hierarchy.sets import RENUMBERING, Hierarchy
from mrlr_cvx.inputs import (
    check_class_count,
    check_matrix,
    check_row_weights,
    check_sparse,
    check_stopping,
    check_weights,
)
from mrlr_cvx.losses.labels import Labels
from mrlr_cvx.messages import listing, suggestion
from mrlr_cvx.models.parts import Part, Training
from mrlr_cvx.models.screening import check_ranking
from mrlr_cvx.solver.solution import Solution

_MATRIX = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


class MultiresolutionEstimator(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    hierarchy: Any
    feature_weights: ArrayLike | None
    class_weight: Any
    standardize: bool
    screen: int | None
    screen_by: str | ArrayLike
    tol: float
    max_iter: int

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _read(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> tuple[Any, Training]:
        self.__dict__.pop("coef_", None)  # A failed fit must not leave old values under new names.
        check_stopping(self.tol, self.max_iter)
        if self.screen is not None and not (
            isinstance(self.screen, numbers.Integral) and self.screen > 0
        ):
            raise ValueError(f"screen must be None or a number of features, not {self.screen!r}.")
        categories = getattr(getattr(y, "dtype", None), "categories", ())
        if y is not None and (missing := pd.isna(np.asarray(y, dtype=object))).any():
            raise ValueError(
                f"Input y contains NaN: {missing.sum()} labels are missing, first in row "
                f"{missing.argmax()}. Drop those rows, or label them with a coarse set."
            )
        check_sparse(X)
        X, y = validate_data(self, X, y, ensure_all_finite=False, **_MATRIX)
        X = check_matrix(X)
        check_classification_targets(y)
        weights = check_row_weights(sample_weight, len(y))
        codes, names = pd.factorize(y, sort=True)
        check_class_count(len(names))

        given = () if self.hierarchy is None else self.hierarchy
        self.hierarchy_ = given if isinstance(given, Hierarchy) else Hierarchy(given)
        meant = names.tolist()
        if classes := classes_behind(names, categories, self.hierarchy_):
            self.hierarchy_, meant = self.hierarchy_.numbered(classes), [classes[k] for k in meant]
        weights *= self._class_weights(meant, codes, weights)[codes]
        self.classes_ = self._fine_classes(names[np.bincount(codes, weights) > 0])
        self.sets_ = self.hierarchy_.index_sets(
            self.classes_.tolist(), may_lack=[*names.tolist(), *categories, *self.classes_.tolist()]
        )
        masks = self._masks(names)
        return X, Training(
            labels=Labels.from_masks(codes, masks),
            weights=weights * (masks.sum(axis=1) > 0)[codes],
            sets=list(self.sets_.values()),
            set_weights=np.array([self.hierarchy_.weights[name] for name in self.sets_]),
            feature_weights=check_weights(
                "feature_weights", self.feature_weights, X.shape[1], "column of X", allow_inf=True
            ),
            standardize=bool(self.standardize),
            screen=self.screen,
            screen_by=check_ranking(self.screen_by, X.shape[1]),
        )

    def _class_weights(self, names: list[Any], codes: NDArray[Any], weights: Floats) -> Floats:
        weighted = np.bincount(codes, weights) > 0
        factors, rows = np.zeros(len(names)), weights > 0
        if isinstance(self.class_weight, dict):
            known = {*names, *getattr(self.hierarchy, "classes", ())}
            given = {name: self.class_weight.get(name, 1.0) for name in names}
            if (unknown := self.class_weight.keys() - known) and given.keys() - self.class_weight:
                wrong = unknown.pop()
                raise ValueError(
                    f"class_weight names no class {wrong!r}. {suggestion(wrong, given)}"
                    + (f" {RENUMBERING}" if isinstance(names[0], int) else "")
                )
            return check_weights("class_weight", list(given.values()), len(names), "class")
        factors[weighted] = compute_class_weight(
            self.class_weight,
            classes=np.flatnonzero(weighted),
            y=codes[rows],
            sample_weight=weights[rows],
        )
        return factors

    def _fine_classes(self, names: NDArray[Any]) -> NDArray[Any]:
        """The labels that are not sets. A set is a class too if none of its own is labelled."""
        present, sets = set(names.tolist()), self.hierarchy_.sets
        coarse = [
            self.hierarchy_.is_coarse(name) and not present.isdisjoint(sets[name])
            for name in names.tolist()
        ]
        classes: NDArray[Any] = names[~np.array(coarse, dtype=bool)]
        if len(classes) < 2:
            raise ValueError(
                f"y has only one class, {listing(classes)}, among the rows of positive weight. "
                "Give rows of two or more classes."
            )
        if lacking := list(filter(self.hierarchy_.is_coarse, classes.tolist())):
            raise ValueError(
                f"The label {lacking[0]!r} names a set, but no row is labelled with one of its "
                "classes. Label some, or remove the set to make it a class."
            )
        return classes

    def _masks(self, names: NDArray[Any]) -> Mask:
        """For each label, the classes that it allows."""
        members = self.sets_ | {label: [k] for k, label in enumerate(self.classes_.tolist())}
        masks = np.zeros((len(names), len(self.classes_)), dtype=bool)
        for mask, name in zip(masks, names.tolist(), strict=True):
            mask[members.get(name, [])] = True
        return masks

    def _store(self, solution: Solution, part: Part, sd: Floats) -> None:
        self.coef_ = np.zeros((len(self.classes_), self.n_features_in_))
        self.coef_[:, part.features[solution.support]] = solution.support_beta.T
        self.intercept_ = solution.intercept
        self.scale_ = np.zeros(self.n_features_in_)
        self.scale_[part.features] = sd
        self.support_ = self.coef_.any(axis=0)
        self.model_size_ = model_size(solution.support_beta)
        self.objective_, self.gap_ = solution.objective, solution.gap
        self.kkt_residual_, self.converged_ = solution.kkt_residual, solution.converged
        self.n_iter_ = max(solution.n_iter, 1)

    def _predictor(self, X: Any) -> Floats:
        check_is_fitted(self)
        check_sparse(X)
        X = validate_data(self, X, reset=False, **_MATRIX)
        z: Floats = X[:, self.support_] @ self.coef_[:, self.support_].T + self.intercept_
        return z

    def decision_function(self, X: Any) -> Floats:
        """The linear predictor, n × K. With two classes, the log-odds of the second."""
        z = self._predictor(X)
        return z[:, 1] - z[:, 0] if z.shape[1] == 2 else z

    def predict(self, X: Any) -> NDArray[Any]:
        best = self._predictor(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: Any) -> Floats:
        return np.asarray(softmax(self._predictor(X), axis=1))

    def predict_log_proba(self, X: Any) -> Floats:
        return np.asarray(log_softmax(self._predictor(X), axis=1))

    def predict_set_proba(self, X: Any) -> pd.DataFrame:
        """The probability of every coarse set, a column each."""
        P = self.predict_proba(X)
        sums = {name: P[:, members].sum(axis=1) for name, members in self.sets_.items()}
        return pd.DataFrame(sums, index=X.index if isinstance(X, pd.DataFrame) else range(len(P)))

    def refine(self, X: Any, labels: ArrayLike) -> NDArray[Any]:
        """The most probable class within each row's known set. A missing label allows any class."""
        z = self._predictor(X)
        codes, names = pd.factorize(self._label_per_row(labels, len(z)))
        masks = self._masks(names)
        if not masks.any(axis=1).all():
            wrong: Hashable = names[masks.any(axis=1).argmin()]
            options = [*self.sets_, *self.classes_.tolist()]
            raise ValueError(
                f"{wrong!r} is neither a set nor a class. {suggestion(wrong, options)}"
            )
        allowed = np.vstack([masks, np.ones(z.shape[1], dtype=bool)])[codes]  # Missing is −1.
        return np.asarray(self.classes_[np.where(allowed, z, -np.inf).argmax(axis=1)])

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Accuracy. A row with a coarse label is right if its prediction is in that set."""
        best = self._predictor(X).argmax(axis=1)
        codes, names = pd.factorize(self._label_per_row(y, len(best)))
        if (codes < 0).any():
            raise ValueError("y has missing labels. Drop those rows to score the rest.")
        right = self._masks(names)[codes, best]
        return float(np.average(right, weights=check_row_weights(sample_weight, len(best))))

    @staticmethod
    def _label_per_row(labels: ArrayLike, n_rows: int, what: str = "labels") -> NDArray[Any]:
        array = np.asarray(labels, dtype=object).ravel()
        if len(array) != n_rows:
            raise ValueError(f"There are {len(array)} {what}, but X has {n_rows} rows.")
        return array

    def feature_resolution(self) -> pd.DataFrame:
        """The fit's own pattern: a row for each selected feature, strongest first.

        strength : ‖βⱼ‖ per standard deviation of the feature
        resolution : "coarse" if it is fused in every set, "fine" if in none, otherwise "mixed"
        splits : the sets inside which it tells classes apart
        fused_in : the sets inside which its coefficients are equal
        highest_in : the classes with its largest coefficient
        n_values : its number of distinct coefficients; their sum is `model_size_`
        """
        return strongest_first(self._raw_resolution())

    def selected_features(self) -> list[Hashable]:
        """The names, or else the positions, of the features that the fit uses."""
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", np.arange(self.n_features_in_))
        return list(names[self.support_].tolist())

    def _raw_resolution(self) -> pd.DataFrame:
        features, used = self.selected_features(), self.support_
        return resolution_table(
            self.coef_.T[used], self.scale_[used], features, self.classes_.tolist(), self.sets_
        )
