"""Which columns of X make up one variable, and which are left unpenalised."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrlr_cvx.arrays import Floats, Indices, Mask


@dataclass(frozen=True, eq=False)
class Variables:
    """An entry a column. Variables are numbered from 0, and the columns of each are neighbours."""

    variable_of: Indices
    unpenalised: Mask

    @staticmethod
    def plain(n_columns: int) -> Variables:
        return Variables(np.arange(n_columns), np.zeros(n_columns, dtype=bool))

    @cached_property
    def starts(self) -> Indices:
        """The first column of each variable."""
        return np.flatnonzero(np.diff(self.variable_of, prepend=-1))

    @cached_property
    def width(self) -> Indices:
        """For each column, how many columns its variable has."""
        return np.bincount(self.variable_of)[self.variable_of]

    def __len__(self) -> int:
        return len(self.starts)

    def summed(self, rows: Floats) -> Floats:
        """For each column's row, the sum of the rows of its variable."""
        if len(self) == len(rows):
            return rows
        return np.asarray(np.add.reduceat(rows, self.starts)[self.variable_of])

    def in_use(self, coef: Floats) -> Mask:
        """For each variable, whether any of its rows is non-zero."""
        return np.asarray(np.logical_or.reduceat(coef.any(axis=1), self.starts))
