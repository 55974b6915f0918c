"""`mrlr-cvx demo`: tune, fit and check a model of the blood cells that ship in scanpy."""

import argparse
import warnings
from typing import Any

# The cell types are those of 10x Genomics. This grouping of them is model-labelled.
BLOOD = {
    "Lymphoid": ["T", "CD19+ B", "CD56+ NK"],
    "T": ["CD4 T", "CD8 T"],
    "CD4 T": ["CD4+/CD25 T Reg", "CD4+/CD45RA+/CD25- Naive T", "CD4+/CD45RO+ Memory"],
    "CD8 T": ["CD8+ Cytotoxic T", "CD8+/CD45RA+ Naive Cytotoxic"],
    "Myeloid": ["CD14+ Monocyte", "Dendritic"],
}


def add_to(commands: Any) -> None:
    summary = "tune, fit and check a model of real blood cells, with no download"
    commands.add_parser("demo", help=summary, description=summary).set_defaults(run=run)


def load_cells() -> tuple[Any, Any]:
    """The log-normalised genes of scanpy's pbmc68k_reduced as a DataFrame, and the cell types."""
    import scanpy

    with warnings.catch_warnings():  # The file has an old layout, which is no concern of ours.
        warnings.simplefilter("ignore")
        cells = scanpy.datasets.pbmc68k_reduced()
        return cells.raw.to_adata().to_df(), cells.obs["bulk_labels"]


def run(_: argparse.Namespace) -> None:
    import numpy as np

    from mrlr_cvx import Hierarchy, MultiresolutionClassifierCV

    X, y = load_cells()
    hierarchy = Hierarchy(BLOOD, classes=y.cat.categories)
    print(f"{len(X)} blood cells (Zheng et al. 2017), {X.shape[1]} genes\n\n{hierarchy}\n")

    test = np.arange(len(X)) % 4 == 0
    print(f"Tuning on {(~test).sum()} cells. A first run also compiles the solver.", flush=True)
    model = MultiresolutionClassifierCV(hierarchy).fit(X[~test], y[~test])
    print(f"Chose gamma = {model.gamma_:.4f} and lam = {model.lam_:.4f}", end=" ")
    print(f"from {len(model.cv_results_)} points.\n")

    lineage = {k: name for name in ("Lymphoid", "Myeloid") for k in hierarchy.sets[name]}
    predicted = [lineage.get(label, label) for label in model.predict(X[test])]
    right = np.mean(np.array(predicted) == [lineage.get(label, label) for label in y[test]])
    print(f"Held-out accuracy on {test.sum()} cells:", end=" ")
    print(f"{model.score(X[test], y[test]):.3f} by cell type, {right:.3f} by lineage\n")

    _print_genes(model)
    print(f"Certificate: objective {model.objective_:.8f}, relative duality gap {model.gap_:.1e}\n")
    _compare_with_clarabel(model, X[~test], y[~test])


def _print_genes(model: Any) -> None:
    genes = model.feature_resolution()
    print(f"Genes by resolution: the fit uses {model.support_.sum()}, and", end=" ")
    print(f"{len(genes)} are shown to matter (false split rate {model.false_split_rate})")
    for splits, group in sorted(genes.groupby("splits"), key=lambda item: len(item[0])):
        inside = f"inside {', '.join(splits)}" if splits else "no evidence of a split inside a set"
        print(f"  {inside:<45}{len(group):>4}  {' '.join(group.index[:4])}")
    print()


def _compare_with_clarabel(model: Any, X: Any, y: Any) -> None:
    from mrlr_cvx import MultiresolutionClassifier

    X, y = X[model.feature_resolution(raw=True).index[:15]][:150], y[:150]
    fast, reference = (
        MultiresolutionClassifier(model.hierarchy, model.gamma_, model.lam_, solver=solver).fit(
            X, y
        )
        for solver in ("fista", "clarabel")
    )
    difference = abs(fast.predict_proba(X) - reference.predict_proba(X)).max()
    print(f"Agreement with Clarabel on {len(X)} cells and {X.shape[1]} genes:")
    print(f"  objective {fast.objective_:.10f} (FISTA), {reference.objective_:.10f} (Clarabel)")
    print(f"  probabilities differ by at most {difference:.1e}")
