"""A query on its way to a model's scale."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from mrlr_cvx.arrays import Indices, Mask
from mrlr_cvx.cells.format1 import Format1Recipe, Libraries
from mrlr_cvx.cells.genes import Match
from mrlr_cvx.cells.last_check import LastCheck
from mrlr_cvx.cells.matrix import Cells, without_unmeasured
from mrlr_cvx.cells.profiles import Likeness, Profiles
from mrlr_cvx.cells.recipe import Recipe, log_normalised
from mrlr_cvx.cells.values import LARGEST_LOG, Scale, Statement, possible_scales
from mrlr_cvx.messages import option


class Block(NamedTuple):
    values: Any  # CSR, prepared.
    unmeasured: Any  # CSR, non-zero where the query has NaN.
    is_empty: Mask


def refusal(cells: Cells, finding: str, needed: str) -> ValueError:
    seen = without_unmeasured(cells.sample)[0].data
    others = f", or try {' or '.join(cells.alternatives)}" if cells.alternatives else ""
    return ValueError(
        f"The values, from {seen.min(initial=0):.3g} to {seen.max(initial=0):.3g}, {finding}. "
        f"Give {needed}, made in one way for all cells{others}."
    )


def check_range(cells: Cells, block: Any, scale: Scale) -> None:
    """Refuse what cannot be counts or their logs at all."""
    if block.data.min(initial=0) < 0:
        raise refusal(cells, "include negative ones", "counts or their logs")
    if scale.base and block.data.max(initial=0) * math.log2(scale.base) > LARGEST_LOG:
        raise refusal(cells, f"include some too large for {scale}", "counts or their logs")


def rows_as_they_are(cells: Cells, span: slice, match: Match) -> Any:
    """Unlike counts, such values neither add up if a column is repeated, nor may have gaps."""
    is_repeat = pd.Index(match.target).duplicated() & (match.target >= 0)
    if is_repeat.any():
        name = cells.var.index[is_repeat.argmax()]
        raise ValueError(f"There are two columns named {name!r}. Keep one of them.")
    block = cells.rows(span)
    if len(gaps := np.flatnonzero(np.isnan(block.data) & (match.target[block.indices] >= 0))):
        row = cells.obs.index[span][block.indptr.searchsorted(gaps[0], "right") - 1]
        column = cells.var.index[block.indices[gaps[0]]]
        raise ValueError(
            f"Row {row} has no value (NaN) in the column {column!r}. "
            "Write a number there, or remove the row."
        )
    return match.gather(block)


class Preparation:
    """The recipe, bound to one query. `scale` is what its values are taken to be."""

    def __init__(self, recipe: Recipe, cells: Cells, match: Match, stated: Statement) -> None:
        self._recipe, self._cells, self._match = recipe, cells, match
        self._is_prepared = stated.values == "as-is"
        self._last_check = LastCheck(cells.obs.index)
        self._recorded_libraries: Libraries | None = None
        sample = without_unmeasured(cells.sample)[0]
        shared = match.gather(sample)
        if recipe.target_sum is None:
            self.scale = self._scale_as_it_is(sample, shared, stated)
            return
        self._profiles = Profiles(recipe.profiles, match.found)
        if stated.values == "as-is":
            self.scale = Scale("log", "already prepared, as stated", math.e)
            return
        self.scale = self._nearest(possible_scales(sample, shared, stated, cells.log_base), shared)
        if not self.scale.is_expression:
            raise self._refusal(f"look {self.scale}")
        check_range(cells, shared, self.scale)
        if isinstance(recipe, Format1Recipe):
            self._recorded_libraries = recipe.libraries(cells, match.found, shared, self.scale)

    def _scale_as_it_is(self, sample: Any, shared: Any, stated: Statement) -> Scale:
        recipe = self._recipe
        if stated.values == "as-is" or (stated == Statement() and recipe.kind == "as-is"):
            return Scale("as-is", "used as they are")
        [scale, *_] = possible_scales(sample, shared, stated, self._cells.log_base)
        if isinstance(recipe, Format1Recipe) and recipe.kind == "log":
            if scale.kind not in ("log", "transformed"):
                raise self._refusal(f"look like {scale}")
            if finding := recipe.other_total(self._match.found, shared):
                raise self._refusal(finding)
        elif scale.kind != recipe.kind:
            raise self._refusal(f"look like {scale}")
        return Scale(recipe.kind, "used as they are")

    def _nearest(self, scales: list[Scale], shared: Any) -> Scale:
        """Of the possible scales, that on which the cells are most like the reference's."""
        if len(scales) == 1:
            return scales[0]
        contrasts = np.array(
            [Likeness(self._profiles, s.linear_rows(shared)).contrast for s in scales]
        )
        judged = contrasts[:, (contrasts > 0).all(axis=0)]
        if not judged.size:
            return scales[0]
        # A reference of logs may itself have a guessed base, which the query then has to share.
        typical = self._recipe.typical
        usual = typical.contrast if self._recipe.kind == "log" and typical.n_detected else 1.0
        nearest = scales[int(np.abs(np.median(np.log(judged / usual), axis=1)).argmin())]
        return nearest._replace(
            reason=f"nearest to the reference; else give {option('--log-base')}"
        )

    def _refusal(self, finding: str) -> ValueError:
        recipe = self._recipe
        like = f"values like the reference's, which were {recipe.describe()}"
        return refusal(self._cells, finding, "counts or their logs" if recipe.target_sum else like)

    def rows(self, span: slice, wanted: Match) -> Block:
        """These cells on the genes of `wanted`, which is a match of the same query."""
        if self._recipe.target_sum is None:
            values = rows_as_they_are(self._cells, span, wanted)
            return Block(values, sparse.csr_array(values.shape), np.zeros(values.shape[0], bool))
        return self._prepared(self._cells.rows(span), span, wanted)

    def sample(self, wanted: Match) -> Block:
        """The same for the sampled cells."""
        if self._recipe.target_sum is not None:
            return self._prepared(self._cells.sample, self._cells.sampled, wanted)
        values, gaps = map(wanted.gather, without_unmeasured(self._cells.sample))
        return Block(values, gaps, np.zeros(values.shape[0], dtype=bool))

    def _prepared(self, given: Any, rows: slice | Indices, wanted: Match) -> Block:
        block, unmeasured = without_unmeasured(given)
        shared = self._match.gather(block)
        check_range(self._cells, shared, self.scale)
        if isinstance(rows, slice):
            self._last_check.add(rows, shared)
        if self._is_prepared:
            libraries = np.full(block.shape[0], self._recipe.target_sum)
        elif self._recorded_libraries:
            libraries = self._recorded_libraries(self.scale.linear_rows(block), rows)
        else:
            linear = self.scale.linear_rows(shared)
            libraries = self._profiles.libraries(linear, self._match.gather(unmeasured))
        assert self._recipe.target_sum is not None
        values = self.scale.linear_rows(wanted.gather(block))
        if wanted.has_repeats:
            values.sum_duplicates()
        values = log_normalised(values, libraries, self._recipe.target_sum)
        fewest = self._recipe.fewest_genes(self._match.found.mean())
        return Block(values, wanted.gather(unmeasured), np.diff(shared.indptr) < fewest)

    def check(self) -> None:
        """The last check, once every row has been prepared."""
        if self._recipe.target_sum:
            inspection = self._last_check.inspect(self.scale, self._profiles)
            if found := inspection.finding(self._recipe.typical):
                raise self._refusal(found)
