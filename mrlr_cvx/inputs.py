"""Checks on what users pass to any model. Each error names the cause and the mend."""

import math
import numbers
import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from mrlr_cvx.arrays import Floats, Indices

# The certificate works with a K × K matrix, and the plan of the prox with an L × L one.
MAX_CLASSES = 2_000
MAX_SETS = 5_000


def check_class_count(n_classes: int) -> None:
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"There are {n_classes:,} classes, and the limit is {MAX_CLASSES:,}. "
            "Check that the labels are classes, and not identifiers or measurements."
        )


def check_set_count(n_sets: int) -> None:
    if n_sets > MAX_SETS:
        raise ValueError(f"There are {n_sets:,} sets, and the limit is {MAX_SETS:,}.")


def as_floats(name: str, values: ArrayLike) -> Floats:
    """A float32 or float64 array, which may share memory with `values`."""
    try:
        array = np.asarray(values)
        if array.dtype.kind == "c":
            raise TypeError("it is complex")
        return array if array.dtype in (np.float32, np.float64) else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}. Convert it first.") from error


def check_finite(name: str, values: Any) -> None:
    entries = values.data if sparse.issparse(values) else values
    with np.errstate(all="ignore"):
        if np.isfinite(entries.sum()) or np.isfinite(entries).all():
            return
    first = int(np.argmin(np.isfinite(entries)))
    if sparse.issparse(values):
        where = [np.searchsorted(values.indptr, first, "right") - 1, values.indices[first]]
    else:
        where = list(np.unravel_index(first, values.shape))
    kind = "NaN" if np.isnan(entries.flat[first]) else "an infinity"
    raise ValueError(
        f"{name} contains {kind}, first at {name}[{', '.join(map(str, where))}]. "
        "Replace or remove such values."
    )


def check_array(
    name: str, values: Any, shape: tuple[int | None, ...], *, non_negative: bool = False
) -> Floats:
    """A finite float64 array of this shape, in which None stands for any positive length."""
    array = np.ascontiguousarray(as_floats(name, values), np.float64)
    if (
        array.ndim != len(shape)
        or 0 in array.shape
        or any(
            wanted not in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
        )
    ):
        raise ValueError(
            f"{name} has shape {array.shape}, but needs {shape}.".replace("None", "any")
        )
    check_finite(name, array)
    if non_negative and (array < 0).any():
        raise ValueError(f"{name} has a negative entry. It must be non-negative.")
    return array


def check_sparse(X: Any) -> None:
    """Refuse a sparse matrix whose indices point outside it. Anything else passes.

    scipy and the kernels trust the indices, so call this before converting or slicing X.
    """
    if not sparse.issparse(X) or X.ndim != 2:
        return
    sizes = dict(zip(("row", "column"), X.shape, strict=True))
    if X.format == "coo":
        _check_indices(X.row, len(X.data), "row", sizes["row"])
        _check_indices(X.col, len(X.data), "column", sizes["column"])
    elif X.format in ("csr", "csc", "bsr"):
        if X.format == "bsr":
            sizes = dict(zip(sizes, np.floor_divide(X.shape, X.blocksize), strict=True))
        outer, inner = ("column", "row") if X.format == "csc" else ("row", "column")
        check_indptr(X.indptr, len(X.data), outer, sizes[outer])
        _check_indices(X.indices, len(X.data), inner, sizes[inner])


def _damaged(cause: str) -> ValueError:
    return ValueError(f"The sparse matrix is damaged: {cause}. Build or copy it again.")


def check_indptr(indptr: Indices, n_stored: int, axis: str, size: int) -> None:
    if indptr.shape != (size + 1,):
        raise _damaged(f"its indptr has {indptr.size:,} entries for {size:,} {axis}s")
    if indptr[0] != 0 or indptr[-1] > n_stored or (indptr[1:] < indptr[:-1]).any():
        raise _damaged(f"its indptr does not rise from 0 to the {n_stored:,} stored values")


def _check_indices(indices: Indices, n_stored: int, axis: str, size: int) -> None:
    if indices.shape != (n_stored,):
        raise _damaged(f"it has {indices.size:,} {axis} indices for {n_stored:,} stored values")
    for index in (indices.min(), indices.max()) if n_stored else ():
        if not 0 <= index < size:
            raise _damaged(f"its {axis} indices include {index}, outside 0 to {size - 1}")


def check_matrix(X: Any) -> Any:
    """X as a finite float array, or as a CSR array without duplicate entries."""
    X = X if sparse.issparse(X) else as_floats("X", X)
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(
            f"X has shape {X.shape}, but must be a matrix with a row per observation and at "
            "least one column. For a single feature, use X.reshape(-1, 1)."
        )
    if sparse.issparse(X):
        check_sparse(X)
        X = sparse.csr_array(X)
        X = sparse.csr_array((as_floats("X", X.data), X.indices, X.indptr), shape=X.shape)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    check_finite("X", X)
    return X


def check_penalty(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise ValueError(
            f"{name} must be a finite, non-negative number, not {value!r}. "
            "Use 0 to turn that penalty off."
        )
    return float(value)


def check_stopping(tol: Any, max_iter: Any) -> None:
    if not isinstance(tol, numbers.Real) or not 0 < float(tol) < math.inf:
        raise ValueError(f"tol must be a positive number, such as 1e-6, not {tol!r}.")
    if not isinstance(max_iter, numbers.Integral) or int(max_iter) < 1:
        raise ValueError(f"max_iter must be a whole number of at least 1, not {max_iter!r}.")


def check_weights(
    name: str, weights: ArrayLike | None, count: int, each: str, *, allow_inf: bool = False
) -> Floats:
    """A new array of `count` non-negative weights, all 1 by default."""
    if weights is None:
        return np.ones(count)
    array = as_floats(name, weights).astype(np.float64)
    if array.shape != (count,):
        raise ValueError(f"{name} has shape {array.shape}. Give one weight per {each}: {count}.")
    valid = (array >= 0) & (allow_inf | np.isfinite(array))
    if not valid.all():
        first = int(np.argmin(valid))
        raise ValueError(
            f"{name}[{first}] is {array[first]}. "
            f"Weights must be non-negative{'' if allow_inf else ' and finite'}."
        )
    return array


def check_row_weights(weights: ArrayLike | None, n_rows: int) -> Floats:
    array = check_weights("sample_weight", weights, n_rows, "row of X")
    if not array.any():
        raise ValueError("Every sample_weight is zero. Give some rows a positive weight.")
    return array


def _configured_jobs() -> Any:
    """The n_jobs of `joblib.parallel_config`, where it counts this machine's cores."""
    if "joblib" not in sys.modules:  # Then nothing is configured.
        return None
    from joblib.parallel import get_active_backend

    backend, n_jobs = get_active_backend(prefer=None)
    # Dask's counts a cluster's workers, and is −1 inside each of their tasks.
    return None if hasattr(backend, "client") else n_jobs


def count_threads(n_jobs: Any) -> int:
    """joblib's reading of n_jobs, but never more threads than cores."""
    if n_jobs is None:
        n_jobs = _configured_jobs()
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ValueError(
            f"n_jobs must be a number of workers, or -1 for all cores, not {n_jobs!r}."
        )
    from joblib import cpu_count  # Slow to import, and `solve` seldom needs it.

    cores: int = cpu_count()
    return min(int(n_jobs), cores) if int(n_jobs) > 0 else max(1, cores + 1 + int(n_jobs))
