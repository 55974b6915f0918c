"""Cells, whatever they were read from: a matrix that gives rows, and what is known of its axes."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mrlr_cvx.arrays import Indices, Mask
from mrlr_cvx.cells.genes import names_of
from mrlr_cvx.inputs import as_floats, check_sparse
from mrlr_cvx.tables import as_numbers

_CHUNK_ENTRIES, _CHUNK_ROWS = 4_000_000, 5_000
_CACHED_ENTRIES = 60_000


@contextmanager
def reading(name: object) -> Iterator[None]:
    try:
        with warnings.catch_warnings():  # Old layouts and repeated names are dealt with here.
            warnings.simplefilter("ignore")
            yield
    except MemoryError:
        raise
    except Exception as error:  # The libraries raise every kind for a damaged file.
        raise ValueError(f"Cannot read {name}: {error}") from error


@dataclass
class Cells:
    X: Any  # Anything that gives rows when sliced: an array, a matrix on disk, or a DataFrame.
    obs: pd.DataFrame
    var: pd.DataFrame
    alternatives: list[str] = field(default_factory=list)  # Options that give other values.
    log_base: float | None = None  # If the file says that it took logs.
    columns: Indices | None = None  # Those of X that `var` describes, if not all.

    @property
    def is_table(self) -> bool:
        return isinstance(self.X, pd.DataFrame)

    @cached_property
    def names(self) -> list[list[str]]:
        """Each way that the genes are named."""
        return names_of(self.var)

    def rows(self, span: slice) -> Any:
        """A new CSR array of floats with no stored zeros. NaN is a value that was not measured."""
        if self.is_table:
            return sparse.csr_array(as_numbers(self.X.iloc[span], allow_missing=True))
        with reading("the cells' values"):
            block = self.X[span]
            check_sparse(block)
        block = block if sparse.issparse(block) else as_floats("X", block)
        # The entries of a slice are a copy already. A matrix on disk may lend its indptr.
        block = sparse.csr_array(block)
        block.data, block.indptr = block.data.astype(np.float64, copy=False), block.indptr.copy()
        block = block if self.columns is None else block[:, self.columns]
        block.sum_duplicates()
        block.eliminate_zeros()
        if np.isinf(block.data).any():
            raise ValueError("The cells' values include an infinity, such as the log of zero.")
        return block

    def chunks(self) -> Iterator[slice]:
        is_sparse = sparse.issparse(self.X) or hasattr(self.X, "to_memory")
        height = _CHUNK_ROWS if is_sparse else 1 + _CHUNK_ENTRIES // self.X.shape[1]
        return (slice(start, start + height) for start in range(0, len(self.obs), height))

    def _sample_spans(self) -> list[slice]:
        if len(self.obs) <= 600:
            return [slice(0, len(self.obs))]
        starts = np.linspace(0, len(self.obs) - 30, 20).astype(int).tolist()
        return [slice(start, start + 30) for start in starts]

    @property
    def sampled(self) -> Indices:
        """Up to 600 rows, from all along the file."""
        return np.asarray(np.r_[*self._sample_spans()])

    @cached_property
    def sample(self) -> Any:
        return sparse.vstack(list(map(self.rows, self._sample_spans())), format="csr")

    def fully_measured(self) -> Cells:
        """The same cells, without the features that any of them has NaN for."""
        is_measured = np.ones(len(self.var), dtype=bool)
        for span in self.chunks():
            is_measured[without_unmeasured(self.rows(span))[1].indices] = False
        describe_gaps(~is_measured)
        return self.only(is_measured)

    def only(self, kept: Mask) -> Cells:
        """The same cells, with fewer features."""
        if kept.all():
            return self
        if self.is_table:
            return replace(self, X=self.X.loc[:, kept], var=self.var[kept])
        columns = np.flatnonzero(kept) if self.columns is None else self.columns[kept]
        return replace(self, var=self.var[kept], columns=columns)


def in_pieces(block: Any) -> Iterator[tuple[slice, Indices, slice]]:
    """A CSR matrix as runs of rows that fit in the cache: the rows, their indptr, their entries."""
    indptr, n_rows = block.indptr, block.shape[0]
    height = 1 + _CACHED_ENTRIES * n_rows // max(block.nnz, 1)
    for start in range(0, n_rows, height):
        bounds = indptr[start : start + height + 1]
        yield slice(start, start + height), bounds - bounds[0], slice(bounds[0], bounds[-1])


def describe_gaps(is_unmeasured: Mask) -> str:
    """It refuses gaps in nearly every gene, which are blanks for zeros and no outer join."""
    gaps = (
        f"{is_unmeasured.sum():,} of {len(is_unmeasured):,} genes have no value (NaN) in some cells"
    )
    if is_unmeasured.mean() > 0.9:
        raise ValueError(f"{gaps}. If that means zero, write 0.")
    return gaps


def without_unmeasured(block: Any) -> tuple[Any, Any]:
    """The block with zero for each NaN, and a matrix with a one in each of those places."""
    is_nan = np.isnan(block.data)
    if not is_nan.any():
        return block, sparse.csr_array(block.shape)
    measured, unmeasured = block.copy(), block.copy()
    measured.data[is_nan], unmeasured.data[:] = 0.0, is_nan
    measured.eliminate_zeros()
    unmeasured.eliminate_zeros()
    return measured, unmeasured
