"""A fitted annotator: its classifier, its recipe, and what was measured while it was fitted."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from mrlr_cvx.cells.genes import LowCoverageError, Match, likely_cause, match_genes, names_of
from mrlr_cvx.cells.labelling import THRESHOLD, UNASSIGNED, Labeller
from mrlr_cvx.cells.reading import Cells, open_cells
from mrlr_cvx.cells.recipe import Preparation, Recipe, check_units
from mrlr_cvx.cells.values import Values
from mrlr_cvx.engine.arrays import Floats, Indices, Mask
from mrlr_cvx.messages import listing, suggestion
from mrlr_cvx.multinomial.classifier_cv import MultiresolutionClassifierCV
from mrlr_cvx.tables import as_labels, find_column

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MIN_COVERAGE = 0.9


@dataclass(frozen=True, eq=False, repr=False)
class CellModel:
    """
    classifier : fitted to the prepared values of the selected genes, which are its features
    selected, means : those genes' positions in the recipe, and their mean prepared values
    levels : for each level, coarsest first, its name for each class
    accuracy, confusion : by cross-validation, for each level and for the classes
    counts : the numbers of cells that were used, had only a coarse label, or were left out
    """

    classifier: MultiresolutionClassifierCV
    recipe: Recipe
    selected: Indices
    means: Floats
    levels: dict[str, list[str | None]]
    accuracy: dict[str, float]
    confusion: pd.DataFrame
    counts: dict[str, int]

    def genes(self) -> pd.DataFrame:
        """The selected genes by resolution: see `MultiresolutionClassifier.feature_resolution`."""
        return self.classifier.feature_resolution().rename_axis("gene")

    def missing_genes(self, query: Any) -> pd.DataFrame:
        """The selected genes that a query lacks, each with its share of the model's weight."""
        with open_cells(query) as cells:
            return self._missing(match_genes(self.recipe.genes, names_of(cells.var)))

    def _missing(self, match: Match) -> pd.DataFrame:
        genes = self.genes()
        lacking = self.classifier.feature_names_in_[
            ~match.found(len(self.recipe.shares))[self.selected]
        ]
        genes.insert(0, "share", genes["strength"] / genes["strength"].sum())
        return genes.loc[genes.index.isin(lacking), ["share", "highest_in", "splits"]]

    def _check_coverage(self, cells: Cells, match: Match, least: float) -> None:
        missing = self._missing(match)
        coverage = max(0.0, 1 - missing["share"].sum())
        if coverage < least or len(missing) == len(self.selected):
            advice = likely_cause(self.recipe.genes, cells.var, cells.obs) or (
                "Refit on the genes that both have: add --genes-of QUERY to `mrlr-cvx fit`, or "
                "genes_of= in Python."
            )
            raise LowCoverageError(
                f"The query lacks {len(missing)} of the model's {len(self.selected)} genes "
                f"({listing(missing.index, 3)}), and covers {coverage:.0%} of its weight where "
                f"{least:.0%} is needed. {advice}"
            )
        if len(missing):
            affected = missing.explode("highest_in").groupby("highest_in")["share"].sum()
            warnings.warn(
                f"The query lacks {len(missing)} of the model's genes ({1 - coverage:.1%} of its "
                f"weight), which are set to their mean in the reference: {listing(missing.index)}. "
                f"They mostly mark {listing(affected.nlargest(4).index)}.",
                stacklevel=2,
            )
        if match.ignores_case and self.recipe.kind != "as-is":
            warnings.warn(
                "Gene names match only if case is ignored. If the query is of another species, "
                "genes of the same name are taken to be orthologues.",
                stacklevel=2,
            )

    def _prepared(
        self, cells: Cells, values: Values, coverage: float
    ) -> Iterator[tuple[slice, Floats, Mask]]:
        match = match_genes(self.recipe.genes, names_of(cells.var))
        self._check_coverage(cells, match, coverage)
        if cells.is_table and self.recipe.target_sum is None:
            kept = np.flatnonzero(np.isin(match.target, self.selected))
            cells, match = cells.with_columns(kept), match._replace(target=match.target[kept])
        preparation = Preparation(self.recipe, cells, match, self.selected, values)
        if values == "auto" and preparation.kind not in ("counts", "log"):
            rows = np.vstack([preparation.rows(span)[0].toarray() for span in cells.sample_spans()])
            rows, model = np.where(preparation.found, rows, self.means), self.classifier
            check_units(rows, self.means, model.scale_, model.feature_names_in_.tolist())
        for span in cells.chunks():
            block, is_empty = preparation.rows(span)
            yield span, np.where(preparation.found, block.toarray(), self.means), is_empty

    def annotate(
        self,
        query: Any,
        *,
        threshold: float = THRESHOLD,
        within: str | None = None,
        values: Values = "auto",
        min_coverage: float = MIN_COVERAGE,
    ) -> pd.DataFrame:
        """A row for each cell, in order: fine_label, label, probability, and each level.

        `label` is the smallest class or set whose probability reaches `threshold`. `within` names a
        column of known coarse labels to refine: probabilities are then conditional on them.
        """
        if not (0 < threshold <= 1 and 0 <= min_coverage <= 1):
            raise ValueError("The threshold and the least coverage are shares, between 0 and 1.")
        model = self.classifier
        labeller, parts = Labeller(model.classes_.tolist(), model.sets_, self.levels), []
        with open_cells(query, [within] if within else []) as cells:
            known = (
                as_labels(cells.obs[find_column(within, cells.obs.columns)], [UNASSIGNED])
                if within
                else None
            )
            for span, X, is_empty in self._prepared(cells, values, min_coverage):
                z = X @ model.coef_.T + model.intercept_
                if known is not None:
                    z[~labeller.allowed(known.iloc[span])] = -np.inf
                parts.append(
                    labeller(np.where(is_empty[:, None], np.nan, softmax(z, axis=1)), threshold)
                )
            return pd.concat(parts).set_axis(cells.obs.index.rename("cell"))

    def plot_expression(
        self, data: Any, gene: str, by: str, *, values: Values = "auto", ax: "Axes | None" = None
    ) -> "Axes":
        """Any gene of the reference, prepared as for the model, by the labels in a column."""
        from mrlr_cvx.plots import plot_expression

        position = match_genes(self.recipe.genes, [[gene]]).target
        if position[0] < 0:
            raise ValueError(
                f"The reference has no gene {gene!r}. {suggestion(gene, self.recipe.genes[0])}"
            )
        with open_cells(data, [by]) as cells:
            labels = as_labels(cells.obs[find_column(by, cells.obs.columns)])
            match = match_genes(self.recipe.genes, names_of(cells.var))
            preparation = Preparation(self.recipe, cells, match, position, values)
            if not preparation.found.all():
                raise ValueError(f"These cells have no gene {gene!r}.")
            column = np.vstack([preparation.rows(span)[0].toarray() for span in cells.chunks()])
        return plot_expression(
            pd.Series(column[:, 0], name=gene), labels, self.classifier.hierarchy_, ax
        )

    def __repr__(self) -> str:
        model, counts = self.classifier, self.counts
        left_out = [
            f"{counts[key]:,} {key}" for key in ("unlabelled", "of low quality") if counts[key]
        ]
        resolutions = self.genes()["resolution"].value_counts().items()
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
            "Genes": f"{len(self.selected)} of {len(self.recipe.shares):,} "
            f"({', '.join(f'{n} {name}' for name, n in resolutions)})",
            "Penalties": f"gamma {model.gamma_:.3g}, lam {model.lam_:.3g}; {measure}",
            "Held-out accuracy": ", ".join(
                f"{name} {share:.3f}" for name, share in self.accuracy.items()
            ),
        }
        return "\n".join(f"{name + ':':<19}{text}" for name, text in lines.items())
