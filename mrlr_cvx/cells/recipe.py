"""How values are prepared: worked out from the reference, stored, and applied to every query."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from mrlr_cvx.cells.genes import Match
from mrlr_cvx.cells.reading import Cells
from mrlr_cvx.cells.values import (
    Kind,
    Values,
    are_whole,
    common_total,
    kind_of,
    looks_like,
    recorded_totals,
)
from mrlr_cvx.engine.arrays import Floats, Indices, Mask

_USUAL_TOTAL = 1e4
WHOLE_TRANSCRIPTOME = 5_000  # From this many genes on, a row's sum is the cell's library size.
_LEEWAY = 1.5  # Log values of an unknown total may stand for this many times more or fewer counts.
_DESCRIPTIONS = {
    "counts": "counts",
    "log": "log-normalised",
    "scaled": "scaled (some are negative)",
    "as-is": "plain measurements",
}


def default_target_sum(cells: Cells) -> float:
    """A fifth of the median library, which makes the pseudocount five counts in a typical cell.

    With the usual 10,000, one count in a shallow cell is a large value, and a model learns depth.
    """
    totals = recorded_totals(cells)
    sizes = cells.sample.sum(axis=1) if totals is None else totals
    return float(f"{np.median(sizes[sizes > 0]) / 5:.2g}") if (sizes > 0).any() else 1.0


@dataclass(frozen=True)
class Recipe:
    """
    kind : what the reference held. Counts became log(1 + target_sum · count / library size).
    target_sum : None if the reference was not normalised to a known total
    whole_library : whether the reference's library sizes cover all genes, and not only its own
    genes : each naming of the reference's genes
    shares : each gene's mean share of a library, to estimate the size of one from some genes
        With no target_sum, its mean count.
    """

    kind: Kind
    target_sum: float | None
    whole_library: bool
    genes: list[list[str]]
    shares: Floats

    def describe(self) -> str:
        if self.kind == "counts":
            return f"counts, scaled to {self.target_sum:,g} a cell, then log(1 + x)"
        return f"{_DESCRIPTIONS[self.kind]}, used as they are"


class Preparation:
    """The recipe, bound to one set of cells. It gives the genes `wanted`, in that order."""

    def __init__(
        self, recipe: Recipe, cells: Cells, match: Match, wanted: Indices, values: Values
    ) -> None:
        self._recipe, self._cells = recipe, cells
        self.kind = self._compatible_kind(values)
        self._shared = (match.target >= 0).astype(float)
        self._share = recipe.shares[match.found(len(recipe.shares))].sum()
        self._totals = recorded_totals(cells) if recipe.whole_library else None
        self._log_base, self._rescale, self._is_normalised = 1.0, 1.0, self.kind == "log"
        if self.kind == "log" and values == "auto":
            self._find_log_scale()

        position = np.full(len(recipe.shares) + 1, -1)
        position[wanted] = np.arange(len(wanted))
        column = position[match.target]
        used = np.flatnonzero(column >= 0)
        shape = (len(column), len(wanted))
        self._selector = sparse.csr_array((np.ones(len(used)), (used, column[used])), shape)
        self.found: Mask = self._selector.sum(axis=0) > 0
        if len(used) > self.found.sum() and self.kind not in ("counts", "log"):
            repeated = recipe.genes[0][wanted[self._selector.sum(axis=0).argmax()]]
            raise ValueError(f"There are two columns named {repeated!r}. Keep one of them.")

    def _compatible_kind(self, values: Values) -> Kind:
        recipe = self._recipe
        if values == "as-is" or (values == "auto" and recipe.kind == "as-is"):
            return "as-is"
        kind = looks_like(self._cells) if values == "auto" else kind_of(self._cells, values)
        if kind != recipe.kind and not (kind in ("counts", "log") and recipe.target_sum):
            raise ValueError(
                self.refusal(f"look {'like ' * (kind == 'counts')}{_DESCRIPTIONS[kind]}")
            )
        return kind

    def _find_log_scale(self) -> None:
        """Work out how the values were made, or at least that they are on the reference's scale."""
        cells, target = self._cells, self._recipe.target_sum
        if target:
            for base in (math.e, 2.0, 10.0):
                if total := common_total(cells, base):
                    self._log_base, self._rescale = math.log(base), target / total
                    return
            if are_whole(np.expm1(cells.sample.data)):  # Logs of raw counts.
                self._is_normalised = False
                return
        sums = cells.sample.expm1() @ self._shared
        leeway = _LEEWAY + 6 / len(sums)  # A few cells may well differ from the average one.
        totals = (_USUAL_TOTAL, target) if target else (1.0,)
        for guess in totals:
            ratio = sums.mean() / (self._share * guess)
            if 1 / leeway < ratio < leeway:
                self._rescale = totals[-1] / guess
                return
        raise ValueError(self.refusal(f"stand for {ratio:.2g} times the reference's counts"))

    def refusal(self, finding: str) -> str:
        seen = self._cells.sample
        alternatives = " or ".join(self._cells.alternatives)
        others = f", or try {alternatives}" if alternatives else ""
        return (
            f"The values, from {seen.min():.3g} to {seen.max():.3g}, {finding}. The reference's "
            f"were {self._recipe.describe()}. Give values of that kind{others}. "
            "Use --values as-is only if these are already prepared in just that way."
        )

    def _library_sizes(self, block: Any, span: slice) -> Floats:
        if self._totals is not None:
            return np.asarray(np.fmax(block.sum(axis=1), self._totals[span]))
        if self._recipe.shares.sum() < 0.98 and block.shape[1] >= WHOLE_TRANSCRIPTOME:
            return np.asarray(block.sum(axis=1))  # The reference had only some of the genes.
        return np.asarray(block @ self._shared / self._share)

    def rows(self, span: slice) -> tuple[Any, Mask]:
        """The prepared rows as a CSR array, and which cells have no counts at all."""
        block = sparse.csr_array(self._cells.rows(span))
        if self.kind not in ("counts", "log"):
            return block @ self._selector, np.zeros(block.shape[0], dtype=bool)
        if (block.data < 0).any():
            raise ValueError(self.refusal("include negative ones"))
        if self.kind == "log":
            block = (self._log_base * block).expm1()
        factors = np.full(block.shape[0], self._rescale)
        if not self._is_normalised:
            sizes = self._library_sizes(block, span)
            factors = self._recipe.target_sum / np.where(sizes > 0, sizes, 1.0)
        counts = block @ self._selector  # A gene listed twice has its counts added.
        prepared = sparse.csr_array(sparse.diags_array(factors) @ counts).log1p()
        return prepared, block @ self._shared == 0


def check_units(X: Floats, means: Floats, sds: Floats, names: Sequence[str]) -> None:
    """Refuse values, used as they are, that lie far outside the reference's."""
    distances = np.median(np.abs(X - means), axis=0) / np.where(sds > 0, sds, np.inf)
    if distances.max() > 30 or np.median(distances) > 5:
        raise ValueError(
            f"{names[distances.argmax()]!r} lies {distances.max():.0f} sd from the "
            "reference's values. Check its units, or pass --values as-is to accept it."
        )
