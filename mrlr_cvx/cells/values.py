"""Recognising what a matrix holds, from a sample of its rows: counts, logs or something else."""

import math
from typing import Literal

import numpy as np
import pandas as pd

from mrlr_cvx.cells.reading import Cells
from mrlr_cvx.engine.arrays import Floats

Values = Literal["auto", "counts", "log", "as-is"]
Kind = Literal["counts", "log", "scaled", "as-is"]

_FEWEST_GENES_IN_A_TABLE, _LARGEST_LOG = 200, 20.0


def kind_of(cells: Cells, values: Values) -> Kind:
    """What the values look like, unless the user has said what they are."""
    if values not in ("auto", "counts", "log", "as-is"):
        raise ValueError(f"values must be 'auto', 'counts', 'log' or 'as-is', not {values!r}.")
    if values != "auto":
        return values
    if cells.is_table and len(cells.var) < _FEWEST_GENES_IN_A_TABLE:
        return "as-is"
    return looks_like(cells)


def are_whole(values: Floats) -> bool:
    return bool(np.allclose(values, np.round(values), rtol=1e-5, atol=0.0))


def looks_like(cells: Cells) -> Kind:
    seen = cells.sample.data
    if (seen < 0).any():
        return "scaled"
    if len(seen) > 1000 and (seen == 1).all():
        return "as-is"  # Only presence or absence.
    if are_whole(seen):
        return "counts"
    if seen.max() <= _LARGEST_LOG:
        return "log"
    return "as-is" if cells.is_table else "counts"  # Estimated counts, or counts per million.


def common_total(cells: Cells, base: float = math.e) -> float | None:
    """The total that log values were normalised to, if every cell still adds up to it."""
    totals = (cells.sample * math.log(base)).expm1().sum(axis=1)
    totals = totals[totals > 0]
    is_common = len(totals) > 1 and np.ptp(totals) < 0.02 * totals.max()
    return float(np.median(totals)) if is_common else None


def recorded_totals(cells: Cells) -> Floats | None:
    """obs.total_counts, if it goes with raw counts and covers genes that are no longer there."""
    if "total_counts" not in cells.obs or not are_whole(cells.sample.data):
        return None
    totals = pd.to_numeric(cells.obs["total_counts"], errors="coerce").to_numpy(float)
    sampled = np.concatenate([totals[span] for span in cells.sample_spans()])
    return np.asarray(totals) if np.nansum(sampled) > 1.02 * cells.sample.sum() else None
