"""Arguments, checked and put in one form."""

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import softmax

from mrlr_reference.errors import InputError, NoMinimiserError

Array = NDArray[np.float64]
Sets = Iterable[Iterable[int]]


def finite_array(name: str, values: Any, allow_inf: bool = False) -> Array:
    try:
        if np.iscomplexobj(values):
            raise TypeError("it is complex")
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers: {error}. Convert it first.") from error
    if np.isnan(array).any():
        raise InputError(f"{name} contains NaN. Replace or remove such values.")
    if not allow_inf and np.isinf(array).any():
        raise InputError(f"{name} contains an infinity. Replace or remove such values.")
    return array


def non_negative(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < np.inf:
        raise InputError(f"{name} must be a finite, non-negative number, not {value!r}.")
    return float(value)


def weights_for(name: str, weights: Any, count: int, each: str, allow_inf: bool = False) -> Array:
    array = np.ones(count) if weights is None else finite_array(name, weights, allow_inf)
    if array.shape != (count,):
        raise InputError(f"{name} has shape {array.shape}. Give one weight per {each}: {count}.")
    if (array < 0).any():
        raise InputError(f"{name} has a negative entry. Weights must be non-negative.")
    return array


def class_sets(sets: Any, n_classes: int) -> list[list[int]]:
    example = "such as [[0, 1], [2, 3]]"
    if not isinstance(sets, Iterable) or isinstance(sets, Mapping | str):
        raise InputError(f"sets must be a list of lists of class numbers, {example}, or [].")
    checked = []
    for index, given in enumerate(sets):
        members = list(given) if isinstance(given, Iterable) else []
        if not members or not all(type(k) is int or isinstance(k, np.integer) for k in members):
            raise InputError(f"sets[{index}] must be a non-empty list of class numbers, {example}.")
        if outside := [k for k in members if k not in range(n_classes)]:
            raise InputError(
                f"sets[{index}] names class {outside[0]}, but the classes are 0 to {n_classes - 1}."
            )
        if len(set(members)) != len(members):
            raise InputError(f"sets[{index}] names a class twice. List each one once.")
        checked.append([int(k) for k in members])
    return checked


def label_matrix(y: ArrayLike) -> Array:
    """The n × K matrix Y: one-hot rows for class numbers, or the probabilities or marks given."""
    labels = finite_array("y", y)
    if labels.ndim == 2 and np.asarray(y).dtype == bool:
        if not labels.any(axis=1).all():
            raise InputError("A row of y marks no class. Drop that row.")
        return labels
    if labels.ndim == 2:
        sums = labels.sum(axis=1, keepdims=True)
        if (labels < 0).any() or not np.allclose(sums, 1.0, rtol=0.0, atol=1e-5):
            raise InputError("Each row of a 2-D y must be non-negative and sum to 1.")
        return np.asarray(labels / sums)
    if labels.ndim != 1 or not labels.size or (labels < 0).any() or (labels % 1 != 0).any():
        raise InputError("y must list classes, numbered 0 to K − 1. Drop rows that have no label.")
    if labels.max() >= max(len(labels), 1000):
        raise InputError(f"y names class {labels.max():g}. Number the classes 0 to K − 1.")
    return np.asarray(labels[:, None] == np.arange(labels.max() + 1), dtype=np.float64)


def coarse_rows(Y: Array) -> NDArray[np.bool_]:
    """The rows that mark several classes, of which one is true."""
    return np.asarray(Y.sum(axis=1) > 1.5)


def refuse_coarse(Y: Array) -> None:
    if coarse_rows(Y).any():
        raise InputError("The loss of coarse labels is not convex. Use solve or em_step.")


@dataclass(frozen=True)
class Instance:
    """One problem. The row weights are positive and sum to 1."""

    X: Any
    Y: Array
    sets: list[list[int]]
    gamma: float
    lam: float
    set_weights: Array
    feature_weights: Array
    row_weights: Array

    def expectation_step(self, Z: Array) -> "Instance":
        """The convex problem in which each coarse label is softmax(z) inside its set."""
        inside = softmax(np.where(self.Y > 0, Z, -np.inf), axis=1)
        return replace(self, Y=np.where(coarse_rows(self.Y)[:, None], inside, self.Y))

    def coefficients(self, beta: ArrayLike, intercept: ArrayLike) -> tuple[Array, Array]:
        beta, intercept = finite_array("beta", beta), finite_array("intercept", intercept)
        p, K = self.X.shape[1], self.Y.shape[1]
        if beta.shape != (p, K) or intercept.shape != (K,):
            raise InputError(
                f"beta and intercept have shapes {beta.shape} and {intercept.shape}, but need "
                f"{(p, K)} and {(K,)}. If beta has a row per class, transpose it."
            )
        return beta, intercept

    @property
    def has_gap(self) -> bool:
        """Whether the problem is convex, and shrinking its residual gives a dual point."""
        unpenalised = self.feature_weights == 0
        if unpenalised.any():
            unpenalised &= self.moments()[1] > 0
        return self.gamma > 0 and not unpenalised.any() and not coarse_rows(self.Y).any()

    def moments(self) -> tuple[Array, Array]:
        """The weighted mean and sd of each column. A constant column has sd 0."""
        mean, sd = self.row_weights @ self.X, np.zeros(self.X.shape[1])
        by_column = self.X.tocsc() if sparse.issparse(self.X) else self.X
        width = 1 + 2**22 // self.X.shape[0]
        for start in range(0, len(sd), width):
            block = by_column[:, start : start + width]
            block = block.toarray() if sparse.issparse(block) else block
            offsets = block - block[0]
            offsets -= self.row_weights @ offsets
            sd[start : start + width] = np.sqrt(self.row_weights @ offsets**2)
        return mean, np.where(sd > 1e-13 * np.abs(mean), sd, 0.0)

    def standardised(self) -> tuple["Instance", NDArray[np.intp], Array, Array]:
        """The same problem in other coordinates, on the columns that can enter the model.

        Also returns those columns, and their means and sds.
        """
        mean, sd = self.moments()
        kept = np.flatnonzero((sd > 0) & np.isfinite(self.feature_weights))
        X = self.X[:, kept].toarray() if sparse.issparse(self.X) else self.X[:, kept]
        weights = self.feature_weights[kept] / sd[kept]
        scaled = replace(self, X=(X - mean[kept]) / sd[kept], feature_weights=weights)
        return scaled, kept, mean[kept], sd[kept]


def make_instance(
    X: Any,
    y: ArrayLike,
    sets: Sets,
    gamma: float,
    lam: float,
    set_weights: ArrayLike | None,
    feature_weights: ArrayLike | None,
    sample_weight: ArrayLike | None,
) -> Instance:
    if sparse.issparse(X):
        X = sparse.csr_array(X, copy=True)
        X.data = finite_array("X", X.data)
    else:
        X = finite_array("X", X)
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"X has shape {X.shape}, but must be a matrix with a row per observation.")
    Y = label_matrix(y)
    if len(Y) != X.shape[0]:
        raise InputError(f"y has {len(Y)} labels, but X has {X.shape[0]} rows. Give a label each.")
    weights = weights_for("sample_weight", sample_weight, len(Y), "row of X")
    present = (weights * ~coarse_rows(Y)) @ Y > 0
    if present.sum() < 2:
        raise InputError("y has only one class. Give rows, with positive weight, of at least two.")
    if not present.all():
        raise NoMinimiserError(
            f"Class {present.argmin()} has no rows of positive weight, so no minimiser exists: "
            "its intercept falls forever. Number the classes that occur 0 to K − 1."
        )
    members = class_sets(sets, Y.shape[1])
    return Instance(
        X=X[weights > 0],
        Y=Y[weights > 0],
        sets=members,
        gamma=non_negative("gamma", gamma),
        lam=non_negative("lam", lam),
        set_weights=weights_for("set_weights", set_weights, len(members), "set"),
        feature_weights=weights_for("feature_weights", feature_weights, X.shape[1], "column", True),
        row_weights=weights[weights > 0] / weights.sum(),
    )
