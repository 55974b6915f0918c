"""What a matrix holds, and so how its values are brought back to a linear scale.

Two things show the scale. A cell's two lowest values stand for one count and two, so on the
linear scale one is twice the other. And normalised cells add up to one total.
"""

import math
import numbers
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from mrlr_cvx.arrays import Floats, Indices, Mask
from mrlr_cvx.cells.matrix import in_pieces

Values = Literal["auto", "counts", "log", "as-is"]
Kind = Literal["counts", "log", "transformed", "scaled", "as-is"]

DESCRIPTIONS: dict[Kind, str] = {
    "counts": "counts",
    "log": "log-normalised",
    "transformed": "transformed (neither counts nor logs of 1 + x)",
    "scaled": "scaled (some are negative)",
    "as-is": "plain measurements",
}
# No count reaches 2⁴⁰, and no log of a value per million exceeds 20.
LARGEST_LOG, _LARGEST_USUAL_LOG, _MILLION = 40.0, 20.0, 1.05e6
_VALUES_AT_ONCE = 30_000


@dataclass(frozen=True)
class Statement:
    """What the user says that the values are."""

    values: Values = "auto"
    log_base: float | None = None

    def __post_init__(self) -> None:
        if self.values not in ("auto", "counts", "log", "as-is"):
            raise ValueError(
                f"values must be 'auto', 'counts', 'log' or 'as-is', not {self.values!r}."
            )
        base = self.log_base
        if base is not None and not (isinstance(base, numbers.Real) and 1 < float(base) < math.inf):
            raise ValueError(f"The log's base must be a number above 1, such as 2, not {base!r}.")
        if base is not None and self.values not in ("auto", "log"):
            raise ValueError(f"Values that are {self.values!r} have no log base. Give only one.")


class Scale(NamedTuple):
    kind: Kind
    reason: str = ""
    base: float | None = None  # A value is the log, to this base, of 1 + the linear one.
    is_guess: bool = False

    @property
    def is_expression(self) -> bool:
        return self.kind in ("counts", "log")

    def linear(self, values: Floats) -> Floats:
        return values if self.base is None else np.expm1(values * math.log(self.base))

    def linear_rows(self, block: Any) -> Any:
        """Entry by entry, so that the two of a gene that is listed twice add up afterwards."""
        return sparse.csr_array((self.linear(block.data), block.indices, block.indptr), block.shape)

    def __str__(self) -> str:
        what = DESCRIPTIONS[self.kind]
        if self.base is not None:
            what = "natural logs" if self.base == math.e else f"logs to base {self.base:g}"
        return f"{what} ({self.reason})" if self.reason else what


def are_whole(values: Floats, step: float = 1.0) -> bool:
    """Whether they are whole multiples of the step. Most that are not show it at once."""
    for start in range(0, len(values), _VALUES_AT_ONCE):
        multiples = values[start : start + _VALUES_AT_ONCE] / step
        whole = np.round(multiples)
        if not (multiples == whole).all() and not np.allclose(multiples, whole, 1e-5, 0.0):
            return False
    return True


def rounding_of(values: Floats) -> float:
    """The step that a file's values were rounded to, or 0."""
    return next((step for step in (1.0, 0.1, 0.01, 0.001) if are_whole(values, step)), 0.0)


def _two_lowest(indptr: Indices, values: Floats) -> tuple[Floats, Floats]:
    """Each row's two lowest values, or inf, and the number of its entries that have them."""
    sizes = np.diff(indptr)
    filled, starts = sizes > 0, indptr[:-1][sizes > 0]
    lowest, ties = np.full((2, len(sizes)), np.inf), np.zeros((2, len(sizes)))
    for value, count in zip(lowest, ties, strict=True):
        value[filled] = np.minimum.reduceat(values, starts)
        is_tied = values <= np.repeat(np.where(value < np.inf, value * (1 + 1e-5), -np.inf), sizes)
        count[filled] = np.add.reduceat(is_tied, starts, dtype=np.int32)
        values = np.where(is_tied, np.inf, values)
    return lowest, ties


class Steps:
    """Each cell's two lowest values. In a cell that is `discrete`, many genes share them."""

    def __init__(self, block: Any, rounding: float) -> None:
        sizes, self._rounding = np.diff(block.indptr), rounding
        lowest, ties = np.empty((2, 2, len(sizes)))
        for rows, indptr, entries in in_pieces(block):
            lowest[:, rows], ties[:, rows] = _two_lowest(indptr, block.data[entries])
        self.discrete: Mask = (
            (ties[0] >= np.maximum(10, ties[1] / 2))
            & (ties[1] >= 3)
            & (ties.sum(axis=0) > sizes / 4)
        )
        # With a pseudocount inside the log, no value is zero, and the lowest stands for no count.
        is_full = (sizes == np.count_nonzero(np.bincount(block.indices))) & (len(sizes) > 4)
        self._has_floor = is_full & (ties[0] >= np.maximum(10, sizes / 4)) & (ties[1] > 0)
        self.discrete |= self._has_floor
        self._first, self._second = np.where(self.discrete, lowest, 1.0)

    def misfit(self, scale: Scale) -> Floats:
        """How far the second is from twice the first, or in a small panel three times."""
        ratio = scale.linear(self._second) / scale.linear(self._first)
        misfit = np.minimum(np.abs(ratio / 2 - 1), np.abs(ratio / 3 - 1))
        return np.where(self._has_floor, np.inf, misfit)

    def contradict(self, scale: Scale) -> Mask:
        """The discrete cells whose misfit neither noise nor rounding explains."""
        rounding = 0.0 if scale.base and self._rounding == 1 else self._rounding
        first = scale.linear(self._first)
        allowed = 0.02 + (scale.linear(self._first + rounding) - first) / first
        return np.asarray(self.discrete & (self.misfit(scale) > allowed))

    def confirm(self, scale: Scale) -> Mask:
        return self.discrete & (self.misfit(scale) < 0.02)


def possible_scales(
    sample: Any, shared: Any, stated: Statement, in_file: float | None
) -> list[Scale]:
    """One scale, or where nothing decides, those that may be meant, the likeliest first.

    `sample` holds some cells, and `shared` the same ones on the genes that will be used. `in_file`
    is the base of the log, if the file gives it.
    """
    seen = shared.data
    if stated.log_base is not None:
        return [Scale("log", "as stated", float(stated.log_base))]
    if stated.values in ("counts", "as-is"):
        return [Scale(stated.values, "as stated")]
    if stated.values == "auto":
        if (seen < 0).any():
            return [Scale("scaled")]
        if len(seen) > 1000 and (seen == 1).all():  # Only presence or absence.
            return [Scale("transformed")]
        if are_whole(seen):
            return [Scale("counts", "whole numbers")]
    may_be_linear = stated.values == "auto"
    if shown := _shown_scale(sample, shared, in_file, may_be_linear):
        return [shown]
    largest = seen.max(initial=0.0)
    if largest > _LARGEST_USUAL_LOG and may_be_linear:
        return [Scale("counts", "too large for logs", is_guess=True)]
    if in_file is not None:
        return [Scale("log", "as the file says", in_file)]
    natural, binary = (Scale("log", "assumed", base, is_guess=True) for base in (math.e, 2.0))
    may_be_natural = largest < LARGEST_LOG and _totals(natural, shared).max(initial=0) < _MILLION
    return [natural, binary] if may_be_natural else [binary]


def _shown_scale(
    sample: Any, shared: Any, in_file: float | None, may_be_linear: bool
) -> Scale | None:
    """The scale that the values themselves show, if they show one."""
    seen = shared.data
    bases = [in_file or math.e, math.e, 2.0, 10.0] if seen.max(initial=0) < LARGEST_LOG else []
    scales = [Scale("log", base=base) for base in dict.fromkeys(bases)]
    for scale in scales:
        if are_whole(counts := scale.linear(seen)) and counts.min(initial=np.inf) < 2:
            return scale._replace(reason="of whole counts")
    scales += [Scale("counts")] * may_be_linear

    steps = Steps(shared, rounding_of(seen))
    has_steps = steps.discrete.mean() >= 0.5
    if has_steps:  # Only the scales that nearly the most cells fit stay in the running.
        n_fitting = [(steps.discrete & ~steps.contradict(scale)).sum() for scale in scales]
        enough = max(0.9 * max(n_fitting, default=0), 0.2 * steps.discrete.sum())
        scales = [scale for scale, n in zip(scales, n_fitting, strict=True) if n >= enough]
    if not scales:
        return Scale("transformed") if may_be_linear else None
    if normalised := _with_one_total(scales, [sample, shared]):
        return normalised._replace(reason="the cells add up to one total")
    if not has_steps:
        return None
    best = min(scales, key=lambda scale: np.median(steps.misfit(scale)[steps.discrete]))
    return best._replace(reason="the lowest values stand for one count and two")


def _totals(scale: Scale, block: Any) -> Floats:
    with np.errstate(over="ignore"):
        totals = scale.linear_rows(block).sum(axis=1)
    return np.asarray(totals[(totals > 0) & (totals < np.inf)])


def _with_one_total(scales: list[Scale], blocks: list[Any]) -> Scale | None:
    def spread(scale: Scale) -> float:
        totals = [each for each in (_totals(scale, block) for block in blocks) if len(each) > 4]
        deciles = [np.quantile(each, [0.1, 0.9]) for each in totals]
        return float(min((1 - low / high for low, high in deciles), default=1.0))

    best = min(scales, key=spread, default=None)
    # Sums of logs also vary little, so a linear scale has to fit more closely.
    return best if best and spread(best) < (0.02 if best.base else 0.001) else None
