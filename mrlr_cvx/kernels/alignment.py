"""The padded, aligned storage that vector instructions want."""

import ctypes
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mrlr_cvx.arrays import Floats

VECTOR_BYTES = 64


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def padded_width(n_columns: int, dtype: DTypeLike) -> int:
    """The least width of at least `n_columns` that whole vectors fill."""
    return round_up(n_columns, VECTOR_BYTES // np.dtype(dtype).itemsize)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Floats:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + VECTOR_BYTES, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw.data))  # Quicker than raw.ctypes.
    return np.ndarray(shape, dtype, raw, -address % VECTOR_BYTES)


def aligned(array: Floats, dtype: DTypeLike) -> Floats:
    """An aligned array in another precision, or the array itself if it has that one."""
    if array.dtype == dtype:
        return array
    out = aligned_zeros(array.shape, dtype)
    with np.errstate(over="ignore"):  # Only in constant columns of X, which no one selects.
        out[:] = array
    return out


def padded(rows: Floats, dtype: DTypeLike = np.float64) -> Floats:
    """A copy of a matrix, widened with columns of zeros. It is read too seldom to need aligning."""
    out = np.zeros((len(rows), padded_width(rows.shape[1], dtype)), dtype)
    out[:, : rows.shape[1]] = rows
    return out


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A view that protects the caller's data, and has one numba type whoever the caller is."""
    view = array.view()
    view.flags.writeable = False
    return view
