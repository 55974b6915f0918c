"""Single arguments, checked and converted."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mrlr_reference.errors import InputError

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
