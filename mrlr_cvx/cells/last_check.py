"""The last check: are the cells, or a block of them, plainly on another scale than the model's?

A batch effect shifts each gene, and changes how deep a cell is sequenced. It does not change that
two counts are twice one, make a cell's values all alike, or erase the difference between abundant
genes and rare ones. So only such things are tested.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mrlr_cvx.arrays import Floats, Mask
from mrlr_cvx.cells.profiles import Likeness, Profiles
from mrlr_cvx.cells.recipe import Typical
from mrlr_cvx.cells.values import Scale, Steps, rounding_of

_MOST_CELLS, _BLOCK = 4_000, 20
# Other studies' cells have a contrast of 0.35 or more. Logs taken for linear values have about 0.1.
_LEAST_CONTRAST = 0.3
# Even another tissue has a median agreement of 0.2. Genes in the wrong order have up to 0.05.
_LEAST_AGREEMENT = 0.12


class LastCheck:
    """Keeps evenly spaced cells as their rows go by."""

    def __init__(self, names: pd.Index) -> None:
        self._stride = 1 + len(names) // _MOST_CELLS
        self._names, self._blocks = names[:: self._stride], list[Any]()

    def add(self, span: slice, block: Any) -> None:
        """The block may be kept as it is, so it must not be changed afterwards."""
        rows = np.arange(-span.start % self._stride, block.shape[0], self._stride)
        self._blocks.append(block if self._stride == 1 else block[rows])

    def inspect(self, scale: Scale, profiles: Profiles) -> Inspection:
        """Of the cells that were kept, once all rows have gone by."""
        blocks = self._blocks
        block = blocks[0] if len(blocks) == 1 else sparse.vstack(blocks, format="csr")
        return Inspection(self._names, block, scale, profiles)


class Inspection:
    def __init__(self, names: pd.Index, block: Any, scale: Scale, profiles: Profiles) -> None:
        self._names, self._block, self._scale = names, block, scale
        self._likeness = Likeness(profiles, scale.linear_rows(block))

    def typical(self) -> Typical:
        """For a reference. The upper quartile stays put if a block of it is on another scale."""
        contrast, agreement = (
            float(np.quantile(judged, 0.75)) if len(judged := found[~np.isnan(found)]) else unknown
            for found, unknown in ((self._likeness.contrast, 1.0), (self._likeness.agreement, 0.0))
        )
        return Typical(int(np.median(self._likeness.n_genes)), contrast, agreement)

    def finding(self, typical: Typical) -> str | None:
        """What is wrong with the values, if anything is."""
        block, scale, likeness = self._block, self._scale, self._likeness
        steps, name = Steps(block, rounding_of(block.data)), scale._replace(reason="")
        if where := self._where(steps.contradict(scale), least_share=0.02):
            return f"do not step from one count to two as {name} would, {where}"
        is_doubted, least = ~steps.confirm(scale), _LEAST_CONTRAST * min(typical.contrast, 1.0)
        is_flat = is_doubted & (likeness.contrast < least) if is_doubted.any() else is_doubted
        if where := self._where(is_flat, least_share=0.15):
            return f"are far more even than the reference's when they are read as {name}, {where}"
        if is_doubted.all() and have_unit_spread(block):
            return "seem to be divided by each gene's standard deviation"
        if typical.agreement < 3 * _LEAST_AGREEMENT:  # The reference itself has little.
            return None
        if (likeness.agreement < _LEAST_AGREEMENT).sum() > max(len(is_flat) / 2, _BLOCK):
            return (
                "are not high in the genes that are high in the reference. They may be scaled gene "
                "by gene, or the genes' names may be out of order"
            )
        return None

    def _where(self, is_odd: Mask, least_share: float) -> str | None:
        """The odd cells, if they are that share of all, or nearly all of a run."""
        in_runs = np.convolve(is_odd, np.ones(_BLOCK), "same").max()
        is_common = is_odd.mean() >= least_share and is_odd.sum() >= min(3, len(is_odd))
        if not is_common and in_runs < 0.8 * _BLOCK:
            return None
        return f"in {is_odd.mean():.0%} of the cells, such as {str(self._names[is_odd.argmax()])!r}"


def have_unit_spread(block: Any) -> bool:
    """As scanpy's `scale` leaves the genes of a sparse matrix, which it does not centre."""
    common = block[:, np.bincount(block.indices, minlength=block.shape[1]) > block.shape[0] / 3]
    sds = np.sqrt(np.maximum(common.power(2).mean(axis=0) - common.mean(axis=0) ** 2, 0))
    return len(sds) >= _BLOCK and bool(np.mean(np.abs(sds - 1) < 0.1) > 0.9)


def other_units(X: Floats, profiles: Floats, sds: Floats, names: Sequence[str]) -> str | None:
    """The same for values that are used as they are. The profiles are means in their units."""
    sds = np.where(sds > 0, sds, np.inf)
    distances = np.maximum(profiles.min(axis=0) - X, X - profiles.max(axis=0)).clip(0) / sds
    for block in np.array_split(distances, max(1, len(X) // _BLOCK)):
        typical = np.median(block, axis=0)
        if typical.max() > 30 or np.median(typical) > 5:
            name = names[int(typical.argmax())]
            return f"{name!r} lies {typical.max():.0f} sd from the reference's values"
    if min(X.shape) >= _BLOCK and profiles.min() >= 0 and X.min() >= 0:
        level, levels = (X / sds).mean(), (profiles / sds).mean(axis=1)
        if not levels.min() / 2 <= level <= 2 * levels.max():
            return f"The values are {level / levels.mean():.2g} times the reference's"
    return None
