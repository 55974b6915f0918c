"""The one route to a model's scale: linear values, size factors from shared genes, the log."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mrlr_cvx.arrays import Floats
from mrlr_cvx.cells.values import DESCRIPTIONS, Kind


class Typical(NamedTuple):
    """See `Profiles` for the last two. The defaults, for when nothing is known, ask little."""

    n_detected: int = 0
    contrast: float = 0.5
    agreement: float = 0.0


@dataclass(frozen=True)
class Recipe:
    """
    kind, taken_as : what the reference held, and the same in words with the reason
    target_sum : linear values become log(1 + target_sum · value / library size), where a library is
        a cell's sum over `genes`. None if values are used as they are.
    genes : each naming of the genes
    profiles : for each class, each gene's mean share of a library, or with no target its mean value
    typical : what the last check measures, in the reference's own cells
    """

    kind: Kind
    taken_as: str
    target_sum: float | None
    genes: list[list[str]]
    profiles: Floats
    typical: Typical

    def fewest_genes(self, share_found: float) -> float:
        """A cell with fewer is an empty droplet, which the model would still label surely."""
        return max(1.0, min(50.0, 0.05 * self.typical.n_detected * share_found))

    def describe(self) -> str:
        taken_as = self.taken_as or DESCRIPTIONS[self.kind]
        if self.target_sum is None:
            return f"{taken_as}, used as they are"
        undone = "made linear, " * (self.kind == "log")
        return f"{taken_as}, {undone}scaled to {self.target_sum:,g} a cell, then log(1 + x)"


def log_normalised(linear: Any, libraries: Floats, target_sum: float) -> Any:
    """`linear` has one entry for each cell and gene. The result shares its indices."""
    factors = target_sum / np.where(libraries > 0, libraries, 1.0)
    scaled = np.repeat(factors, np.diff(linear.indptr))
    scaled *= linear.data
    return sparse.csr_array(
        (np.log1p(scaled, out=scaled), linear.indices, linear.indptr), linear.shape
    )


def default_target_sum(libraries: Floats, is_normalised_log: bool, is_panel: bool) -> float:
    """A fifth of the median library, which makes the pseudocount five counts in a typical cell.

    With the usual 10,000, one count in a shallow cell is a large value, and a model learns depth.
    A panel has so few counts that it needs the log's damping more, and gets twice the median.
    Logs of normalised values keep the total that they have.
    """
    median = np.median(libraries)
    if is_normalised_log:
        return float(f"{median:.4g}")
    return float(f"{2 * median if is_panel else median / 5:.2g}")
