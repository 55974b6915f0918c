"""Fitting an annotator to labelled references."""

import json
import os
import warnings
from collections.abc import Hashable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from mrlr_cvx.cells.genes import names_of
from mrlr_cvx.cells.labelling import RESERVED, THRESHOLD, UNASSIGNED, Labeller
from mrlr_cvx.cells.model import CellModel
from mrlr_cvx.cells.reading import open_cells
from mrlr_cvx.cells.references import Prepared, Quality, prepare
from mrlr_cvx.cells.values import Values
from mrlr_cvx.engine.arrays import Indices
from mrlr_cvx.messages import listing
from mrlr_cvx.multinomial.classifier_cv import MultiresolutionClassifierCV
from mrlr_cvx.multinomial.hierarchy import Hierarchy
from mrlr_cvx.multinomial.label_table import LabelTable
from mrlr_cvx.tables import as_labels, find_column

N_GENES = 600


def fit(
    reference: Any,
    labels: str | Sequence[str],
    *,
    hierarchy: Any = None,
    donor: str | None = None,
    n_genes: int = N_GENES,
    screen: Literal["between", "variable"] = "between",
    genes_of: Any = None,
    values: Values = "auto",
    target_sum: float | None = None,
    unlabelled: Sequence[Any] = (),
    classes: Sequence[str] = (),
    ignore: Sequence[str] = (),
    min_genes: int = 200,
    max_mito: float = 5.0,
    **tuning: Any,
) -> CellModel:
    """Prepare a reference, tune by cross-validation, and fit.

    Parameters
    ----------
    reference : an AnnData, a DataFrame, a path or a `Source`, or a list of them
    labels : the label columns, coarse to fine
        A cell whose fine label is missing, or is the name of a set, counts as one of that set.
    hierarchy : more sets, which may cross: a Hierarchy, a dict, or a JSON file of that dict
    donor : a column whose groups are held out whole
    n_genes, screen : how many genes the fit may choose from, and how they are ranked
        "between" is the variance between classes, inside each fold.
        "variable" is scanpy's dispersion.
    genes_of : a query, whose genes are the only ones to use
    values : what the values are, if not what they look like
    target_sum : the total that counts are scaled to; by default a fifth of the median library
    unlabelled : labels that mean "unknown", such as "(none)"
    classes : labels that are classes although a coarser column has the same name
    ignore : numeric columns of a table that are not features
    min_genes, max_mito : the quality filter
    tuning : any parameter of `MultiresolutionClassifierCV`, such as cv, rule or n_jobs
    """
    columns = [labels] if isinstance(labels, str) else list(labels)
    if screen not in ("between", "variable") or n_genes < 1 or not columns:
        raise ValueError(
            "Give a label column, n_genes ≥ 1, and 'between' or 'variable' as the screen."
        )
    unlabelled, classes, ignore = (
        np.atleast_1d(np.array(given, dtype=object)).tolist()
        for given in (unlabelled, classes, ignore)
    )
    if target_sum is not None and not 0 < target_sum < np.inf:
        raise ValueError(f"The target sum must be a positive number, not {target_sum}.")
    wanted = [*columns, *([donor] if donor else [])]
    with ExitStack() as stack:
        sources = reference if isinstance(reference, list | tuple) else [reference]
        opened = [stack.enter_context(open_cells(source, [*wanted, *ignore])) for source in sources]
        for name in ignore:
            find_column(name, opened[0].obs.columns)
        query = (
            None if genes_of is None else names_of(stack.enter_context(open_cells(genes_of)).var)
        )
        data = prepare(
            opened, wanted, unlabelled, query, values, target_sum, Quality(min_genes, max_mito)
        )

    table = LabelTable(data.obs, columns, classes)
    rows = np.flatnonzero(table.labels.notna())
    if not len(rows):
        raise ValueError(f"No cell has a label in {listing(columns)}.")
    if donor and data.obs[donor].iloc[rows].isna().any():
        raise ValueError(f"Some labelled cells have no {donor!r}. Fill those in.")
    if UNASSIGNED in (*table.classes, *table.sets):
        raise ValueError(
            f"{UNASSIGNED!r} is the label of unsure cells. Rename it, or list it in --unlabelled."
        )
    y = table.labels.iloc[rows]
    genes = _most_variable(data, n_genes) if screen == "variable" else np.arange(len(data.genes))
    X = data.X[rows][:, genes]
    options: dict[str, Any] = {
        "screen": n_genes,
        "gammas": 30,
        "cv_tol": 1e-2,
        "store_cv_proba": True,
        "n_jobs": -1,
    }
    options["screen_by"] = "variance" if data.recipe.kind in ("counts", "log") else "share"
    classifier = MultiresolutionClassifierCV(_hierarchy(table, hierarchy), **options | tuning)
    classifier.fit(X, y, groups=data.obs[donor].iloc[rows] if donor else None)
    if not (support := classifier.support_).any():
        raise ValueError("No gene predicts the labels in held-out cells. Check the label columns.")

    is_coarse = ~y.isin(classifier.classes_)
    if len(repeated := set(y[is_coarse]) & set(data.obs[columns[-1]])):
        warnings.warn(
            f"{y.isin(repeated).sum():,} cells have the name of a set as their label: "
            f"{listing(sorted(repeated))}. Each counts as one of that set's subtypes. If it is a "
            "type of its own, list it in --classes.",
            stacklevel=2,
        )
    _warn_of_coded_labels(data, rows, y)
    levels = _levels(table, classifier, columns)
    accuracy, confusion = _held_out_results(classifier, levels, y)
    counts = {"used": len(y), "coarse": int(is_coarse.sum()), "unlabelled": len(data.obs) - len(y)}
    selected = data.genes[genes][support]
    _keep_selected(classifier, [data.recipe.genes[0][j] for j in selected])
    return CellModel(
        classifier, data.recipe, selected, np.ravel(X[:, support].mean(axis=0)), levels, accuracy,
        confusion, counts | {"of low quality": data.n_low_quality},
    )  # fmt: skip


def _warn_of_coded_labels(data: Prepared, rows: Indices, y: pd.Series) -> None:
    """A table's other label columns are features, if they hold numbers and are not ignored."""
    for j, column in enumerate(data.X[rows].T if data.recipe.kind == "as-is" else ()):
        if 1 < len(set(column)) < len(y) / 10 and y.groupby(column).nunique().max() == 1:
            warnings.warn(
                f"The feature {data.recipe.genes[0][data.genes[j]]!r} gives the label away. "
                "If it is a label too, list it in --ignore.",
                stacklevel=3,
            )


def _most_variable(data: Prepared, n_genes: int) -> Indices:
    import scanpy  # Slow to import.

    if data.recipe.kind not in ("counts", "log"):
        raise ValueError("Variable genes are ranked on counts or log values. Use --screen between.")
    cells = anndata.AnnData(sparse.csr_matrix(data.X))
    ranked = scanpy.pp.highly_variable_genes(
        cells, n_top_genes=min(n_genes, cells.n_vars), inplace=False
    )
    return np.flatnonzero(ranked["highly_variable"])


def _hierarchy(table: LabelTable, extra: Any) -> Hierarchy:
    if isinstance(extra, str | os.PathLike):
        try:
            extra = json.loads(Path(extra).read_bytes())
        except ValueError as error:
            raise ValueError(
                f'{extra} must be JSON like {{"T": ["CD4", "CD8"]}}: {error}'
            ) from error
    more = extra if isinstance(extra, Hierarchy) else Hierarchy(() if extra is None else extra)
    if clash := table.sets.keys() & more.sets.keys():
        raise ValueError(f"The columns and the hierarchy both define {listing(clash)}. Rename one.")
    sets: dict[Hashable, Any] = {
        str(name): as_labels(members).tolist() for name, members in more.sets.items()
    }
    weights: dict[Hashable, float] = {str(name): weight for name, weight in more.weights.items()}
    classes = [name for name in table.classes if name in sets.get(str(name), [name])]
    return Hierarchy(table.sets | sets, weights=table.weights | weights, classes=classes)


def _levels(
    table: LabelTable, classifier: MultiresolutionClassifierCV, columns: Sequence[str]
) -> dict[str, list[str | None]]:
    """The label columns, or with only one, the sets that hold each class, from the largest down."""
    classes, sets = classifier.classes_.tolist(), classifier.sets_
    parents: Mapping[Any, Mapping[Hashable, Any]] = table.levels
    if not parents:
        by_size = sorted(sets, key=lambda name: -len(sets[name]))
        chains = [[name for name in by_size if k in sets[name]] for k in range(len(classes))]
        parents = {
            f"{columns[-1]}_level{depth + 1}": {
                label: [*chain, label][min(depth, len(chain))]
                for label, chain in zip(classes, chains, strict=True)
            }
            for depth in range(max(map(len, chains)))
        }
    levels = {name: [found.get(label) for label in classes] for name, found in parents.items()}
    named = (levels | {columns[-1]: classes}).items()
    return {f"{name}_level" if name in RESERVED else name: values for name, values in named}


def _held_out_results(
    classifier: MultiresolutionClassifierCV, levels: Mapping[str, list[str | None]], y: pd.Series
) -> tuple[dict[str, float], pd.DataFrame]:
    """At each level, over the cells whose label is known that far."""
    classes = classifier.classes_.tolist()
    labeller, tested = (
        Labeller(classes, classifier.sets_, levels),
        ~np.isnan(classifier.cv_proba_[:, 0]),
    )
    predicted, allowed = (
        labeller(classifier.cv_proba_[tested], THRESHOLD),
        labeller.allowed(y[tested]),
    )
    accuracy = {}
    for name, values in levels.items():
        codes, labels = pd.factorize(np.array(values, dtype=object))
        first = codes[allowed.argmax(axis=1)]
        known = (first >= 0) & ~(allowed & (codes != first[:, None])).any(axis=1)
        accuracy[name] = float(np.mean(predicted[name].to_numpy()[known] == labels[first[known]]))
    confusion = pd.crosstab(y[tested].to_numpy(), predicted["fine_label"].to_numpy())
    return accuracy, confusion.reindex(index=classes, columns=classes, fill_value=0).rename_axis(
        index=None, columns=None
    )


def _keep_selected(classifier: MultiresolutionClassifierCV, names: list[str]) -> None:
    """Make the selected genes the classifier's only features."""
    support = np.asarray(classifier.support_)
    classifier.coef_, classifier.scale_ = classifier.coef_[:, support], classifier.scale_[support]
    classifier.support_, classifier.n_features_in_ = support[support], len(names)
    classifier.feature_names_in_ = np.array(names, dtype=object)
    del classifier.cv_proba_
