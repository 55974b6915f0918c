"""Single arguments, checked and converted."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike, NDArray

from mrlr_reference.errors import InputError

Array = NDArray[np.float64]
Sets = Iterable[Iterable[int]]
type Strength = float | cp.Expression  # γ, λ or the ridge: a number, or a `cp.Parameter`.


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
    """A number, or the value that a `cp.Parameter` holds now."""
    if isinstance(value, cp.Expression) and value.is_constant() and value.is_scalar():
        if value.value is None:
            raise InputError(f"{name} is a cp.Parameter with no value. Set its value first.")
        value = np.asarray(value.value).item()
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < np.inf:
        raise InputError(f"{name} must be a finite, non-negative number, not {value!r}.")
    return float(value)


def strength(name: str, value: Any) -> Strength:
    """A number, or a `cp.Parameter` that stays one."""
    if not isinstance(value, cp.Expression):
        return non_negative(name, value)
    if not (value.is_constant() and value.is_scalar() and value.is_nonneg()):
        raise InputError(f"{name} must be a non-negative scalar: use cp.Parameter(nonneg=True).")
    return value


def weights_for(name: str, weights: Any, count: int, each: str, allow_inf: bool = False) -> Array:
    array = np.ones(count) if weights is None else finite_array(name, weights, allow_inf)
    if array.shape != (count,):
        raise InputError(f"{name} has shape {array.shape}. Give one weight per {each}: {count}.")
    if (array < 0).any():
        raise InputError(f"{name} has a negative entry. Weights must be non-negative.")
    return array


def set_weights_for(weights: Any, n_rows: int, n_sets: int) -> Array:
    """A weight for each row of beta and each set."""
    shape = (n_rows, n_sets)
    array = np.ones(n_sets) if weights is None else finite_array("set_weights", weights, True)
    if array.shape not in (shape[1:], shape):
        raise InputError(
            f"set_weights has shape {array.shape}. Give one weight per set: {n_sets}, or a row of "
            f"them for each feature: {shape}."
        )
    if (array < 0).any():
        raise InputError("set_weights has a negative entry. Weights must be non-negative.")
    return np.broadcast_to(array, shape)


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


def response_matrix(y: ArrayLike, name: str = "y") -> Array:
    """An n × K matrix of numbers. A vector is its one column."""
    array = finite_array(name, y)
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(f"{name} has shape {array.shape}, but must have shape (n,) or (n, K).")
    return array.reshape(len(array), -1)


def coarse_rows(Y: Array) -> NDArray[np.bool_]:
    """The rows that mark several classes, of which one is true."""
    return np.asarray(Y.sum(axis=1) > 1.5)


def refuse_coarse(is_coarse: bool) -> None:
    if is_coarse:
        raise InputError(
            "The loss of coarse labels is not convex. Use solve or em_step, with the built-in "
            "penalty."
        )
