"""One pass over a query: class probabilities and novelty, a chunk of cells at a time."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mrlr_cvx.arrays import Floats, Indices, Mask
from mrlr_cvx.cells.coverage import Coverage
from mrlr_cvx.cells.format1 import Format1Recipe
from mrlr_cvx.cells.genes import match_genes
from mrlr_cvx.cells.labelling import Labeller
from mrlr_cvx.cells.last_check import other_units
from mrlr_cvx.cells.matrix import Cells
from mrlr_cvx.cells.preparation import Block, Preparation
from mrlr_cvx.cells.reader import Memory, Reader, Scores
from mrlr_cvx.cells.recipe import Recipe
from mrlr_cvx.cells.transfer import Scorer
from mrlr_cvx.cells.values import Statement
from mrlr_cvx.messages import option
from mrlr_cvx.models.tuned_fit import TunedFit

# Cells with NaN in the same genes are a study of their own, if they are this many.
_FEWEST_ALIKE, _MOST_STUDIES = 5, 50


@dataclass(frozen=True, eq=False)
class Annotator:
    """
    fit : of the prepared values of the selected genes, which are its features
    selected, means : those genes' positions in the recipe, and their mean prepared values
    memory : None in a model of file format 1
    """

    fit: TunedFit
    recipe: Recipe
    selected: Indices
    means: Floats
    memory: Memory | None


class Scoring:
    """`coverage` is told of the genes that are lacking, and may refuse the query."""

    def __init__(
        self,
        model: Annotator,
        cells: Cells,
        stated: Statement,
        coverage: Coverage,
        labeller: Labeller,
    ) -> None:
        self._model, self._coverage, recipe, memory = model, coverage, model.recipe, model.memory
        match, n_selected = match_genes(recipe.genes, cells.names), len(model.selected)
        if memory is None:
            genes, self._seen = model.selected, np.flatnonzero(match.found[model.selected])
            self._means = model.means[self._seen]
        else:
            moments = memory.moments
            genes, self._seen = moments.genes, moments.worth_reading(match.found, n_selected)
            self._means = moments.sizes @ moments.means[:, self._seen] / moments.sizes.sum()
        coverage.check_genes(match.found[model.selected], len(self._seen), recipe.genes, cells)
        if match.ignores_case and recipe.kind != "as-is":
            warnings.warn(
                "Gene names match only if case is ignored. If the query is of another species, "
                "genes of the same name are taken to be orthologues. A table of those is better: "
                f"{option('--orthologues FILE', 'Source(orthologues=)')}.",
                stacklevel=4,
            )
        if recipe.kind == "as-is":  # The other columns need not even be numbers.
            kept = np.isin(match.target, model.selected)
            cells, match = cells.only(kept), match._replace(target=match.target[kept])
        self._cells, self._is_cut = cells, bool(match.found.mean() < 0.98)
        self.preparation = Preparation(recipe, cells, match, stated)
        self._wanted = match.among(genes[self._seen])
        weights = np.zeros((len(genes), len(model.fit.classes)))
        weights[:n_selected] = model.fit.coef.T
        self._fit, self._readers = Scorer(weights, model.fit.intercept), dict[bytes, Reader]()
        self.labeller, self._largest_sets = labeller, labeller.largest_sets()

    def check_units(self) -> None:
        """For values that are used as they are."""
        model, used = self._model, self._seen[self._seen < len(self._model.selected)]
        X = self._filled(self.preparation.sample(self._wanted), slice(None)).toarray()
        is_format_1 = isinstance(model.recipe, Format1Recipe)
        profiles = model.means[None] if is_format_1 else model.recipe.profiles[:, model.selected]
        names = [model.fit.features[j] for j in used]
        if finding := other_units(
            X[:, : len(used)], profiles[:, used], model.fit.scale[used], names
        ):
            raise ValueError(
                f"{finding}. This model uses values as they are, so give them in the same units. "
                f"If they are counts, fit again with {option('--values counts', 'values=')}."
            )

    def chunks(
        self, known: pd.Series | None, least_novelty: float
    ) -> Iterator[tuple[slice, Scores]]:
        """`known` has coarse labels to stay inside. A cell with nothing to go by has NaN."""
        memory = self._model.memory
        sample = None if memory is None else self.preparation.sample(self._wanted)
        for span in self._cells.chunks():
            block = self.preparation.rows(span, self._wanted)
            allowed = np.ones((len(block.is_empty), self._fit.weights.shape[1]), dtype=bool)
            if known is not None:
                allowed = self.labeller.allowed(known.iloc[span])
            if memory is None or sample is None:
                scores = self._at_the_means(block, span)
                scores.z[~allowed] = -np.inf
            else:
                scores = self._by_study(memory, block, allowed, span, sample, least_novelty)
            for values in scores:
                values[block.is_empty] = np.nan
            yield span, scores

    def _filled(self, block: Block, rows: Indices | slice) -> Any:
        """With the reference's mean for each NaN."""
        if not block.unmeasured.nnz:
            return block.values
        gaps = sparse.csr_array(block.unmeasured[rows] > 0)
        return (
            block.values[rows] - block.values[rows] * gaps + gaps @ sparse.diags_array(self._means)
        )

    def _lacking(self, gaps: Mask) -> Mask:
        """From a mask of the genes that are read, to one of the selected genes."""
        n_selected = len(self._model.selected)
        lacking = np.ones((*gaps.shape[:-1], n_selected), dtype=bool)
        lacking[..., self._seen[self._seen < n_selected]] = gaps[..., self._seen < n_selected]
        return lacking

    def _at_the_means(self, block: Block, span: slice) -> Scores:
        if block.unmeasured.nnz:
            gaps = self._lacking(block.unmeasured.toarray() > 0)
            self._coverage.check_cells(gaps, self._cells.obs.index[span])
        weights, absent = self._fit.weights, self._lacking(np.zeros(len(self._seen), dtype=bool))
        intercept = self._fit.intercept + self._model.means[absent] @ weights[absent]
        z = self._filled(block, slice(None)) @ weights[self._seen] + intercept
        return Scores(z, np.full(len(z), np.nan), np.full(len(z), np.nan))

    def _by_study(
        self,
        memory: Memory,
        block: Block,
        allowed: Mask,
        span: slice,
        sample: Block,
        least_novelty: float,
    ) -> Scores:
        asked, nothing = (self._largest_sets, least_novelty), np.zeros(len(self._seen), dtype=bool)
        if not block.unmeasured.nnz:
            return self._reader(memory, nothing, sample, block)(block.values, allowed, *asked)
        gaps, n_cells = block.unmeasured.toarray() > 0, len(block.is_empty)
        scores = Scores(np.empty((n_cells, self._fit.weights.shape[1])), *np.empty((2, n_cells)))
        _, first, study, sizes = np.unique(
            np.packbits(gaps, axis=1), True, True, True, axis=0
        )  # fmt: skip
        left = np.ones(n_cells, dtype=bool)
        for index, lacks in enumerate(gaps[first]):
            is_new = sizes[index] >= _FEWEST_ALIKE and len(self._readers) < _MOST_STUDIES
            if lacks.any() and (is_new or lacks.tobytes() in self._readers):
                rows = np.flatnonzero(study.ravel() == index)
                reader = self._reader(memory, lacks, sample, block)
                _put(scores, rows, reader(block.values[rows][:, ~lacks], allowed[rows], *asked))
                left[rows] = False
        if len(rows := np.flatnonzero(left)):
            self._coverage.check_cells(self._lacking(gaps[rows]), self._cells.obs.index[span][rows])
            reader = self._reader(memory, nothing, sample, block)
            _put(scores, rows, reader(self._filled(block, rows), allowed[rows], *asked))
        return scores

    def _reader(self, memory: Memory, lacks: Mask, *blocks: Block) -> Reader:
        """For cells with NaN in just these genes. The first block that has enough is its sample."""
        if (key := lacks.tobytes()) not in self._readers:
            for block in blocks:
                is_alike = ((block.unmeasured > 0).sum(axis=1) == lacks.sum()) & ~block.is_empty
                is_alike &= (block.unmeasured > 0) @ lacks.astype(int) == lacks.sum()
                if is_alike.sum() >= _FEWEST_ALIKE:
                    break
            sample, lacking = (
                block.values[np.flatnonzero(is_alike)][:, ~lacks],
                self._lacking(lacks),
            )
            if lacks.all():
                raise self._coverage.refusal_of_nan(lacking)
            is_log, is_cut = self._model.recipe.target_sum is not None, self._is_cut or lacks.any()
            reader = Reader(memory, self._fit, self._seen[~lacks], sample, is_log, bool(is_cut))
            self._coverage.check_reader(reader, lacking)
            self._readers[key] = reader
        return self._readers[key]


def _put(scores: Scores, rows: Indices, found: Scores) -> None:
    for whole, part in zip(scores, found, strict=True):
        whole[rows] = part
