"""A fitted annotator: its coefficients, its recipe, and what was measured while it was fitted."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from mrlr_cvx.arrays import Floats, Indices, Mask
from mrlr_cvx.cells.coverage import MIN_COVERAGE, Coverage
from mrlr_cvx.cells.format1 import Format1Recipe
from mrlr_cvx.cells.genes import Match, match_genes, names_of
from mrlr_cvx.cells.labelling import THRESHOLD, UNASSIGNED, Labeller
from mrlr_cvx.cells.last_check import other_units
from mrlr_cvx.cells.matrix import Cells
from mrlr_cvx.cells.preparation import Block, Preparation
from mrlr_cvx.cells.recipe import Recipe
from mrlr_cvx.cells.sources import open_cells
from mrlr_cvx.cells.values import Statement, Values
from mrlr_cvx.messages import option, suggestion
from mrlr_cvx.models.classifier_cv import MultiresolutionClassifierCV
from mrlr_cvx.models.tuned_fit import TunedFit
from mrlr_cvx.tables import as_labels, find_column

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class CellModel:
    """
    fit : of the prepared values of the selected genes, which are its features
    selected, means : those genes' positions in the recipe, and their mean prepared values
    levels : for each level, coarsest first, its name for each class
    accuracy, confusion : by cross-validation, for each level and for the classes
    counts : the numbers of cells that were used, had only a coarse label, or were left out
    """

    fit: TunedFit
    recipe: Recipe
    selected: Indices
    means: Floats
    levels: dict[str, list[str | None]]
    accuracy: dict[str, float]
    confusion: pd.DataFrame
    counts: dict[str, int]

    @cached_property
    def classifier(self) -> MultiresolutionClassifierCV:
        return self.fit.as_classifier()

    def genes(self, raw: bool = False) -> pd.DataFrame:
        """The genes that are shown to matter, or with `raw`, all that the model uses.

        See `MultiresolutionClassifierCV.feature_resolution`.
        """
        return self.classifier.feature_resolution(raw).rename_axis("gene")

    def splits(self) -> pd.DataFrame:
        """A row for each gene and set: see `MultiresolutionClassifierCV.split_evidence`."""
        return self.classifier.split_evidence().rename(columns={"feature": "gene"})

    def _coverage(self, least: float) -> Coverage:
        genes = self.genes(raw=True)
        supported = self.genes()["splits"].to_dict()
        genes["splits"] = [supported.get(gene, ()) for gene in genes.index]
        return Coverage(genes, self.fit.features, least)

    def missing_genes(self, query: Any) -> pd.DataFrame:
        """The selected genes that a query lacks, each with its share of the model's weight."""
        with open_cells(query) as cells:
            match = match_genes(self.recipe.genes, names_of(cells.fully_measured().var))
        return self._coverage(0.0).of(~match.found[self.selected])

    def _bound(
        self, cells: Cells, stated: Statement, coverage: Coverage
    ) -> tuple[Preparation, Match]:
        """The recipe bound to these cells, and their match to the selected genes."""
        match = match_genes(self.recipe.genes, names_of(cells.var))
        coverage.check_genes(match.found[self.selected], self.recipe.genes, cells)
        if match.ignores_case and self.recipe.kind != "as-is":
            warnings.warn(
                "Gene names match only if case is ignored. If the query is of another species, "
                "genes of the same name are taken to be orthologues.",
                stacklevel=3,
            )
        if self.recipe.kind == "as-is":  # The other columns need not even be numbers.
            kept = np.isin(match.target, self.selected)
            cells, match = cells.only(kept), match._replace(target=match.target[kept])
        return Preparation(self.recipe, cells, match, stated), match.among(self.selected)

    def _features(self, block: Block, found: Mask) -> Floats:
        """The classifier's input, in which a gene that was not measured is at its mean."""
        X = np.where(found, block.values.toarray(), self.means)
        rows, genes = block.unmeasured.nonzero()
        X[rows, genes] = self.means[genes]
        return X

    def _check_units(self, preparation: Preparation, wanted: Match) -> None:
        X = self._features(preparation.sample(wanted), wanted.found)
        is_format_1 = isinstance(self.recipe, Format1Recipe)
        profiles = self.means[None] if is_format_1 else self.recipe.profiles[:, self.selected]
        if finding := other_units(X, profiles, self.fit.scale, self.fit.features):
            raise ValueError(
                f"{finding}. This model uses values as they are, so give them in the same units. "
                f"If they are counts, fit again with {option('--values counts', 'values=')}."
            )

    def annotate(
        self,
        query: Any,
        *,
        threshold: float = THRESHOLD,
        within: str | None = None,
        values: Values = "auto",
        log_base: float | None = None,
        min_coverage: float = MIN_COVERAGE,
        check_scale: bool = True,
    ) -> pd.DataFrame:
        """A row for each cell, in order: fine_label, label, probability, and each level.

        `label` is the smallest class or set whose probability reaches `threshold`. `within` names a
        column of known coarse labels to refine: probabilities are then conditional on them.
        `values` and `log_base` say what the values are, and the result's `attrs["values"]` what
        they were taken to be. `check_scale=False` accepts cells that seem to be on another scale.
        """
        if not (0 < threshold <= 1 and 0 <= min_coverage <= 1):
            raise ValueError("The threshold and the least coverage are shares, between 0 and 1.")
        fit, stated = self.fit, Statement(values, log_base)
        labeller, parts = Labeller(fit.classes, fit.sets, self.levels), []
        coverage = self._coverage(min_coverage)
        with open_cells(query, [within] if within else []) as cells:
            known = (
                as_labels(cells.obs[find_column(within, cells.obs.columns)], [UNASSIGNED])
                if within
                else None
            )
            preparation, wanted = self._bound(cells, stated, coverage)
            if check_scale and self.recipe.kind not in ("counts", "log") and values != "as-is":
                self._check_units(preparation, wanted)
            for span in cells.chunks():
                block = preparation.rows(span, wanted)
                coverage.check_cells(block.unmeasured, cells.obs.index[span])
                z = self._features(block, wanted.found) @ fit.coef.T + fit.intercept
                if known is not None:
                    z[~labeller.allowed(known.iloc[span])] = -np.inf
                P = np.where(block.is_empty[:, None], np.nan, softmax(z, axis=1))
                parts.append(labeller(P, threshold))
        if check_scale:
            preparation.check()
        coverage.warn()
        labels = pd.concat(parts).set_axis(cells.obs.index.rename("cell"))
        labels.attrs["values"] = str(preparation.scale)
        return labels

    def plot_expression(
        self,
        data: Any,
        gene: str,
        by: str,
        *,
        values: Values = "auto",
        log_base: float | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Any gene of these cells, prepared as for the model, by the labels in a column."""
        from mrlr_cvx.plots import plot_expression

        with open_cells(data, [by]) as cells:
            labels, names = (
                as_labels(cells.obs[find_column(by, cells.obs.columns)]),
                names_of(cells.var),
            )
            match = match_genes(self.recipe.genes, names)
            [position] = match_genes(self.recipe.genes, [[gene]]).target
            wanted = match.among(position[None]) if position >= 0 else match_genes([[gene]], names)
            if not wanted.found.all():
                raise ValueError(f"These cells have no gene {gene!r}. {suggestion(gene, names[0])}")
            preparation = Preparation(self.recipe, cells, match, Statement(values, log_base))
            blocks = [preparation.rows(span, wanted) for span in cells.chunks()]
        column = np.vstack([block.values.toarray() for block in blocks])[:, 0]
        is_measured = np.vstack([block.unmeasured.toarray() for block in blocks])[:, 0] == 0
        return plot_expression(
            pd.Series(column[is_measured], name=gene),
            labels[is_measured],
            self.fit.hierarchy,
            ax,
        )

    def _describe_genes(self) -> dict[str, str]:
        kinds, rate = self.genes()["resolution"].value_counts(), self.fit.false_split_rate
        counts = ", ".join(f"{n} {name}" for name, n in kinds.items())
        counts = f" ({counts})" * bool(counts)
        used = f"{len(self.selected)} of {len(self.recipe.genes[0]):,}"
        if rate is None:
            return {"Genes": used + counts, "Evidence": "not tested, so many splits may be chance"}
        shown = f"{kinds.sum()} are shown to matter{counts}, at a false split rate of {rate:g}"
        return {"Genes": used, "Evidence": shown}

    def __repr__(self) -> str:
        model, counts = self.classifier, self.counts
        left_out = [
            f"{counts[key]:,} {key}" for key in ("unlabelled", "of low quality") if counts[key]
        ]
        measure = (
            f"duality gap {model.gap_:.1e}"
            if np.isfinite(model.gap_)
            else f"KKT residual {model.kkt_residual_:.1e}"
        )
        lines = {
            "Cells": f"{counts['used']:,} in {len(model.classes_)} classes"
            + (f", {counts['coarse']:,} with only a coarse label" if counts["coarse"] else "")
            + (f"; left out: {', '.join(left_out)}" if left_out else ""),
            "Values": self.recipe.describe(),
            **self._describe_genes(),
            "Penalties": f"gamma {model.gamma_:.3g}, lam {model.lam_:.3g}; {measure}",
            "Held-out accuracy": ", ".join(
                f"{name} {share:.3f}" for name, share in self.accuracy.items()
            ),
        }
        return "\n".join(f"{name + ':':<19}{text}" for name, text in lines.items())
