"""A fitted annotator: its coefficients, its recipe, and what was measured while it was fitted."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mrlr_cvx.cells.coverage import Coverage
from mrlr_cvx.cells.genes import match_genes
from mrlr_cvx.cells.labelling import THRESHOLD, Labeller
from mrlr_cvx.cells.levels import class_scores
from mrlr_cvx.cells.preparation import Preparation
from mrlr_cvx.cells.results import Rule, label_cells, split_probabilities, write_into
from mrlr_cvx.cells.scoring import Annotator, Scoring
from mrlr_cvx.cells.sources import as_source, format_of, open_cells
from mrlr_cvx.cells.values import Statement, Values
from mrlr_cvx.hierarchy.resolution import resolution_table, strongest_first
from mrlr_cvx.messages import option, suggestion
from mrlr_cvx.tables import as_labels, find_column

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from mrlr_cvx.models.classifier_cv import MultiresolutionClassifierCV


@dataclass(frozen=True, eq=False, repr=False)
class CellModel(Annotator):
    """
    fit, recipe, selected, means, memory : see `Annotator`
    levels : for each level, coarsest first, its name for each class
    accuracy, confusion : by cross-validation, for each level and for the classes
    counts : the numbers of cells that were used, had only a coarse label, or were left out
    """

    levels: dict[str, list[str | None]]
    accuracy: dict[str, float]
    confusion: pd.DataFrame
    counts: dict[str, int]

    @cached_property
    def classifier(self) -> "MultiresolutionClassifierCV":
        return self.fit.as_classifier()

    @cached_property
    def labeller(self) -> Labeller:
        return Labeller(self.fit.classes, self.fit.sets, self.levels)

    def genes(self, raw: bool = False) -> pd.DataFrame:
        """The genes that are shown to matter, or with `raw`, all that the model uses.

        See `MultiresolutionClassifierCV.feature_resolution`.
        """
        return self.classifier.feature_resolution(raw).rename_axis("gene")

    def splits(self) -> pd.DataFrame:
        """A row for each gene and set: see `MultiresolutionClassifierCV.split_evidence`."""
        return self.classifier.split_evidence().rename(columns={"feature": "gene"})

    def class_scores(self) -> pd.DataFrame:
        """Each class's cells, precision, recall and F1, by cross-validation."""
        return class_scores(self.confusion)

    def _coverage(self, least: float | None) -> Coverage:
        fit = self.fit  # Not through `classifier`, which takes long to import.
        genes = resolution_table(fit.coef.T, fit.scale, fit.features, fit.classes, fit.sets)
        accuracy = None if self.memory is None else list(self.accuracy.values())[-1]
        return Coverage(strongest_first(genes).rename_axis("gene"), fit.features, accuracy, least)

    def missing_genes(self, query: Any) -> pd.DataFrame:
        """The selected genes that a query lacks, each with its share of the model's weight."""
        with open_cells(query) as cells:
            match = match_genes(self.recipe.genes, cells.fully_measured().names)
        missing, supported = self._coverage(0.0).of(~match.found[self.selected]), self.genes()
        splits = [supported["splits"].get(gene, ()) for gene in missing.index]
        return missing.assign(splits=pd.Series(splits, missing.index, object))

    def annotate(
        self,
        query: Any,
        *,
        threshold: float = THRESHOLD,
        max_novelty: float = 1.0,
        within: str | None = None,
        vote: str | None = None,
        probabilities: bool = False,
        inplace: bool = False,
        values: Values = "auto",
        log_base: float | None = None,
        min_coverage: float | None = None,
        check_scale: bool = True,
    ) -> pd.DataFrame:
        """A row for each cell, in order: fine_label, label, probability, each level, and novelty.

        threshold : `label` is the smallest class or set whose probability reaches it
        max_novelty : above it, `label` is at most the largest set, and never a class
        within : a column of known coarse labels to refine; probabilities are conditional on them
        vote : a column of clusters, or "neighbours", whose cells share probabilities and novelty
        probabilities : add a column "p(name)" for each class
        inplace : also write into the AnnData: `.obs["mrlr_…"]`, and `.obsm["mrlr_proba"]`
        values, log_base : what the values are, if not what they look like
        min_coverage : refuse by this share of the model's weight, and not by the expected accuracy
        check_scale : False accepts cells that seem to be on another scale

        The result's `attrs` say what the `values` were taken to be, the query's `foreignness` from
        0 to 1, and the `expected_accuracy` of `fine_label`.
        """
        if not (0 < threshold <= 1 and 0 <= (min_coverage or 0) <= 1):
            raise ValueError("The threshold and the least coverage are shares, between 0 and 1.")
        if not max_novelty > 0:
            raise ValueError(f"The largest novelty must be positive, or inf, not {max_novelty}.")
        source, coverage = as_source(query), self._coverage(min_coverage)
        if inplace and format_of(source.data) != "AnnData":
            raise ValueError("Only an AnnData is annotated in place. For a file, give an output.")
        if inplace and source.data.is_view and source.data.isbacked:
            raise ValueError("A view of a file cannot be annotated in place. Use .to_memory().")
        if not all(name is None or isinstance(name, str) for name in (within, vote)):
            raise ValueError("within and vote name a column of the query. Put the values in one.")
        rule = Rule(threshold, max_novelty, within, vote, probabilities or inplace)
        with open_cells(source, [name for name in (within, vote) if name]) as cells:
            scoring = Scoring(self, cells, Statement(values, log_base), coverage, self.labeller)
            if check_scale and self.recipe.kind not in ("counts", "log") and values != "as-is":
                scoring.check_units()
            labels = label_cells(scoring, rule, source, cells)
        if check_scale:
            scoring.preparation.check()
        coverage.warn()
        if inplace:
            write_into(source.data, labels)
            labels = labels if probabilities else split_probabilities(labels)[0]
        labels.attrs = {
            "values": str(scoring.preparation.scale),
            "foreignness": coverage.foreignness,
            "expected_accuracy": coverage.expected_accuracy,
        }
        return labels

    def predict_proba(self, query: Any, **options: Any) -> pd.DataFrame:
        """A row for each cell, and a column for each class. The options are those of `annotate`.

        Each row adds up to 1, even for a cell of a type that the model lacks.
        That of an empty droplet is NaN.
        """
        options["probabilities"] = True
        return split_probabilities(self.annotate(query, **options))[1]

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
                cells.names,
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
            **({} if self.fit.sets else {"Hierarchy": _no_hierarchy()}),
            "Values": self.recipe.describe(),
            **self._describe_genes(),
            "Penalties": f"gamma {model.gamma_:.3g}, lam {model.lam_:.3g}; {measure}",
            "Held-out accuracy": ", ".join(
                f"{name} {share:.3f}" for name, share in self.accuracy.items()
            ),
        }
        return "\n".join(f"{name + ':':<19}{text}" for name, text in lines.items())


def _no_hierarchy() -> str:
    flags = option("--ontology COLUMN", "ontology="), option("--learn-hierarchy")
    return f"none. Get one from Cell Ontology ids with {flags[0]}, or with {flags[1]}."
