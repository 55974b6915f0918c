"""How values are prepared: worked out from the reference, stored, and applied to every query."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import sparse

from mrlr_cvx.cells.genes import Match
from mrlr_cvx.cells.reading import Cells
from mrlr_cvx.engine.arrays import Floats, Indices, Mask

Values = Literal["auto", "counts", "log", "as-is"]
Kind = Literal["counts", "log", "scaled", "as-is"]

TARGET_SUM = 1e4
WHOLE_TRANSCRIPTOME = 5_000  # From this many genes on, a row's sum is the cell's library size.
_FEWEST_GENES_IN_A_TABLE, _LARGEST_LOG = 200, 20.0
_DESCRIPTIONS = {
    "counts": "counts",
    "log": "log-normalised",
    "scaled": "scaled (some are negative)",
    "as-is": "plain measurements",
}


def kind_of(cells: Cells, values: Values) -> Kind:
    """What the values look like, unless the user has said what they are."""
    if values not in ("auto", "counts", "log", "as-is"):
        raise ValueError(f"values must be 'auto', 'counts', 'log' or 'as-is', not {values!r}.")
    if values != "auto":
        return values
    if cells.is_table and len(cells.var) < _FEWEST_GENES_IN_A_TABLE:
        return "as-is"
    return _looks_like(cells)


def _looks_like(cells: Cells) -> Kind:
    seen = cells.sample().data
    if (seen < 0).any():
        return "scaled"
    if (seen == np.round(seen)).all():
        return "counts"
    if seen.max() <= _LARGEST_LOG:
        return "log"
    return "as-is" if cells.is_table else "counts"  # Estimated counts, or counts per million.


def common_total(cells: Cells) -> float | None:
    """The total that log values were normalised to, if every cell still adds up to it."""
    totals = cells.sample().expm1().sum(axis=1)
    totals = totals[totals > 0]
    return (
        float(np.median(totals))
        if len(totals) > 1 and np.ptp(totals) < 0.02 * totals.max()
        else None
    )


def knows_library(cells: Cells) -> bool:
    return "total_counts" in cells.obs or len(cells.var) >= WHOLE_TRANSCRIPTOME


@dataclass(frozen=True)
class Recipe:
    """
    kind : what the reference held. Counts became log(1 + target_sum · count / library size).
    target_sum : None if the reference was not normalised to a known total
    whole_library : whether the reference's library sizes cover all genes, and not only its own
    genes : each naming of the reference's genes
    shares : each gene's mean share of a library, to estimate the size of one from some genes
    """

    kind: Kind
    target_sum: float | None
    whole_library: bool
    genes: list[list[str]]
    shares: Floats

    def describe(self) -> str:
        if self.kind == "counts":
            return f"counts, scaled to {self.target_sum:,.0f} a cell, then log(1 + x)"
        return f"{_DESCRIPTIONS[self.kind]}, used as they are"


class Preparation:
    """The recipe, bound to one set of cells. It gives the genes `wanted`, in that order."""

    def __init__(
        self, recipe: Recipe, cells: Cells, match: Match, wanted: Indices, values: Values
    ) -> None:
        self._recipe, self._cells = recipe, cells
        self._kind = self._compatible_kind(values)
        total = common_total(cells) if self._kind == "log" and recipe.target_sum else None
        self._rescale = recipe.target_sum / total if recipe.target_sum and total else 1.0
        # Nothing shows that such values are on the reference's scale, so the model checks them.
        self.is_unverified = values == "auto" and self._kind != "counts" and total is None

        position = np.full(len(recipe.shares) + 1, -1)
        position[wanted] = np.arange(len(wanted))
        column = position[match.target]
        used = np.flatnonzero(column >= 0)
        shape = (len(column), len(wanted))
        self._selector = sparse.csr_array((np.ones(len(used)), (used, column[used])), shape)
        self.found: Mask = self._selector.sum(axis=0) > 0
        self._has_repeats = len(used) > self.found.sum()
        if self._has_repeats and self._kind not in ("counts", "log"):
            repeated = recipe.genes[0][wanted[self._selector.sum(axis=0).argmax()]]
            raise ValueError(f"There are two columns named {repeated!r}. Keep one of them.")
        self._shared = (match.target >= 0).astype(float)
        self._share = recipe.shares[match.found(len(recipe.shares))].sum()

    def _compatible_kind(self, values: Values) -> Kind:
        recipe = self._recipe
        if values == "as-is" or (values == "auto" and recipe.kind == "as-is"):
            return "as-is"
        kind = _looks_like(self._cells) if values == "auto" else kind_of(self._cells, values)
        if kind != recipe.kind and not (kind in ("counts", "log") and recipe.target_sum):
            raise ValueError(
                self.refusal(f"look {'like ' * (kind == 'counts')}{_DESCRIPTIONS[kind]}")
            )
        return kind

    def refusal(self, finding: str) -> str:
        seen = self._cells.sample()
        options = " or ".join([*self._cells.alternatives, "--values, to say what they are"])
        return (
            f"The values, from {seen.min():.3g} to {seen.max():.3g}, {finding}. The reference's "
            f"were {self._recipe.describe()}. Give values of that kind, or try {options}."
        )

    def library_sizes(self, block: Any, span: slice) -> Floats:
        if not (self._recipe.whole_library and knows_library(self._cells)):
            return np.asarray(block @ self._shared / self._share)
        sums = block.sum(axis=1)
        if "total_counts" not in self._cells.obs:
            return np.asarray(sums)
        return np.asarray(np.fmax(sums, self._cells.obs["total_counts"].iloc[span].to_numpy(float)))

    def rows(self, span: slice) -> tuple[Any, Mask]:
        """The prepared rows as a CSR array, and which cells have no counts at all."""
        block = sparse.csr_array(self._cells.rows(span))
        if self._kind not in ("counts", "log"):
            return block @ self._selector, np.zeros(block.shape[0], dtype=bool)
        if (block.data < 0).any():
            raise ValueError(self.refusal("include negative ones"))
        is_empty = block @ self._shared == 0
        if self._kind == "counts":
            sizes = self.library_sizes(block, span)
            factors = sparse.diags_array(self._recipe.target_sum / np.where(sizes > 0, sizes, 1.0))
            return sparse.csr_array(factors @ (block @ self._selector)).log1p(), is_empty
        if self._has_repeats or self._rescale != 1.0:  # A gene listed twice has its counts added.
            return (self._rescale * block.expm1() @ self._selector).log1p(), is_empty
        return block @ self._selector, is_empty
