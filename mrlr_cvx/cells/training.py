"""Fitting an annotator to labelled references."""

import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from mrlr_cvx.arrays import Floats
from mrlr_cvx.cells.grouping import combined, from_cells, from_ontology
from mrlr_cvx.cells.labelling import UNASSIGNED
from mrlr_cvx.cells.levels import held_out_results, levels_of
from mrlr_cvx.cells.model import CellModel
from mrlr_cvx.cells.quality import Quality
from mrlr_cvx.cells.references import Prepared, label_columns, prepare
from mrlr_cvx.cells.remembering import remember
from mrlr_cvx.cells.sources import gene_lists, open_cells
from mrlr_cvx.cells.transfer import Scorer
from mrlr_cvx.cells.values import Statement, Values
from mrlr_cvx.hierarchy.label_table import LabelTable
from mrlr_cvx.messages import listing, option
from mrlr_cvx.models.classifier_cv import MultiresolutionClassifierCV
from mrlr_cvx.models.tuned_fit import TunedFit
from mrlr_cvx.tables import find_column

_N_GENES, _GENES_A_CLASS = 600, 6


def fit(
    reference: Any,
    labels: str | Sequence[str],
    *,
    hierarchy: Any = None,
    ontology: str | None = None,
    learn_hierarchy: bool = False,
    donor: str | None = None,
    n_genes: int | None = None,
    max_genes: int | None = None,
    screen: Literal["between", "variable"] = "between",
    genes_of: Any = None,
    values: Values = "auto",
    log_base: float | None = None,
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
    ontology : in place of that, a column of Cell Ontology ids to take sets from
    learn_hierarchy : or, with one label column, learn sets from some of the cells
    donor : a column whose groups are held out whole, and count as one piece of evidence
    n_genes, screen : how many genes the fit may choose from, and how they are ranked
        By default 600, or six for each class if that is more.
        "between" is the variance between classes, inside each fold.
        "variable" is scanpy's dispersion. Either way, each class and set gets its best markers.
    max_genes : the most genes that the model may use, as for a marker panel
    genes_of : a query, a list of them, or a list of gene names
        Only genes that all of them have are used, in the library sizes too.
    values, log_base : what the values are, if not what they look like
    target_sum : the total that counts are scaled to; by default set from the median library
    unlabelled : labels that mean "unknown", such as "(none)"
    classes : labels that are classes although a coarser column has the same name
    ignore : numeric columns of a table that are not features
    min_genes, max_mito : the quality filter
    tuning : any parameter of `MultiresolutionClassifierCV`, such as cv, rule or resamples
    """
    columns = [labels] if isinstance(labels, str) else list(labels)
    if (
        screen not in ("between", "variable")
        or (n_genes is not None and n_genes < 1)
        or not columns
    ):
        raise ValueError(
            "Give a label column, n_genes ≥ 1, and 'between' or 'variable' as the screen."
        )
    if max_genes is not None and not (isinstance(max_genes, Integral) and max_genes >= 1):
        raise ValueError(f"{option('--max-genes')} must be 1 or more, not {max_genes!r}.")
    _check_source_of_sets(columns, hierarchy, ontology, learn_hierarchy)
    unlabelled, classes, ignore = (
        np.atleast_1d(np.array(given, dtype=object)).tolist()
        for given in (unlabelled, classes, ignore)
    )
    if target_sum is not None and not 0 < target_sum < np.inf:
        raise ValueError(f"The target sum must be a positive number, not {target_sum}.")
    stated, wanted = Statement(values, log_base), [*columns, *filter(None, [donor, ontology])]
    with ExitStack() as stack:
        sources = reference if isinstance(reference, list | tuple) else [reference]
        opened = [stack.enter_context(open_cells(source, [*wanted, *ignore])) for source in sources]
        for name in ignore:
            find_column(name, opened[0].obs.columns)
        obs = label_columns(opened, wanted, unlabelled)
        table = _label_table(obs, columns, classes, donor)
        sets = combined(table, from_ontology(table, obs[ontology]) if ontology else hierarchy)
        allowed = [] if genes_of is None else gene_lists(genes_of, opened[0].names)
        quality = Quality(min_genes, max_mito)
        data = prepare(opened, table.labels, allowed, stated, target_sum, quality)

    y, obs = table.labels.iloc[data.rows], obs.iloc[data.rows]
    groups = obs[donor] if donor else None
    _check_folds(y, groups)
    set_aside, is_log = None, data.recipe.target_sum is not None
    if learn_hierarchy:
        learned, set_aside = from_cells(data.X, y, is_log, tuning.get("random_state"))
        sets = combined(table, learned)
    options: dict[str, Any] = {
        "screen": n_genes or max(_N_GENES, _GENES_A_CLASS * len(table.classes)),
        "screen_by": _ranking(data, screen),
        "max_features": max_genes,
        "gammas": 30,
        "cv_tol": 1e-2,
        "store_cv_proba": "enough",
        "n_jobs": -1,
    }
    classifier = MultiresolutionClassifierCV(sets, **options | tuning)
    classifier.fit(data.X, y, groups=groups, covariates=_depth(data), untested=set_aside)
    if not len(selected := np.flatnonzero(classifier.support_)):
        raise ValueError("No gene predicts the labels in held-out cells. Check the label columns.")

    is_coarse = ~y.isin(classifier.classes_)
    _warn_of_sets_as_labels(obs.loc[is_coarse, columns[-1]].dropna())
    _warn_of_coded_labels(data, y)
    levels = levels_of(table, classifier, columns)
    accuracy, confusion = held_out_results(classifier, levels, y)
    counts = {
        "used": len(y),
        "coarse": int(is_coarse.sum()),
        "unlabelled": int(table.labels.isna().sum()),
        "of low quality": int(table.labels.count()) - len(y),
    }
    is_class = np.isin(np.unique(y), classifier.classes_)
    recipe = replace(data.recipe, profiles=data.recipe.profiles[is_class])
    tuned = TunedFit.of(classifier, recipe.genes[0])
    means = np.ravel(data.X[:, selected].mean(axis=0))
    known = np.flatnonzero(~is_coarse)
    codes = pd.Categorical(y.iloc[known], classifier.classes_).codes.astype(int)
    X, scorer = data.X[known] if is_coarse.any() else data.X, Scorer(tuned.coef.T, tuned.intercept)
    memory = remember(X, codes, selected, scorer, is_log)
    return CellModel(tuned, recipe, selected, means, memory, levels, accuracy, confusion, counts)


def _check_source_of_sets(
    columns: list[str], hierarchy: Any, ontology: str | None, learns: bool
) -> None:
    flags = [option(flag) for flag in ("--hierarchy", "--ontology", "--learn-hierarchy")]
    if (hierarchy is not None) + (ontology is not None) + bool(learns) > 1:
        raise ValueError(f"Give only one of {', '.join(flags)}.")
    if learns and len(columns) > 1:
        raise ValueError(f"{flags[2]} is for one column of labels. These columns are a hierarchy.")


def _label_table(
    obs: pd.DataFrame, columns: list[str], classes: Sequence[str], donor: str | None
) -> LabelTable:
    table = LabelTable(obs, columns, classes)
    if not table.labels.count():
        raise ValueError(f"No cell has a label in {listing(columns)}.")
    if len(table.classes) < 2:
        raise ValueError(
            f"Every cell is {listing(table.classes)}. Give cells of two or more types."
        )
    if donor and obs.loc[table.labels.notna(), donor].isna().any():
        raise ValueError(f"Some labelled cells have no {donor!r}. Fill those in.")
    if UNASSIGNED in (*table.classes, *table.sets):
        raise ValueError(
            f"{UNASSIGNED!r} is the label of unsure cells. Rename it, or list it in "
            f"{option('--unlabelled')}."
        )
    return table


def _check_folds(y: pd.Series, donors: pd.Series | None) -> None:
    if y.is_unique:
        raise ValueError(
            f"No two cells have the same label in {y.name!r}, so none can be held out. Give "
            "several cells of each type, or check that this is the label column."
        )
    if donors is not None and donors.nunique() < 2:
        raise ValueError(
            f"All cells have the same {donors.name!r}, so no donor can be held out. "
            f"Leave out {option('--donor')}."
        )


def _warn_of_sets_as_labels(fine_labels: pd.Series) -> None:
    if len(fine_labels):
        warnings.warn(
            f"{len(fine_labels):,} cells have the name of a set as their label: "
            f"{listing(sorted(set(fine_labels)))}. Each counts as one of that set's subtypes. If "
            f"it is a type of its own, list it in {option('--classes')}.",
            stacklevel=3,
        )


def _warn_of_coded_labels(data: Prepared, y: pd.Series) -> None:
    """A table's other label columns are features, if they hold numbers and are not ignored."""
    for j, column in enumerate(data.X.T if data.recipe.kind == "as-is" else ()):
        if 1 < len(set(column)) < len(y) / 10 and y.groupby(column).nunique().max() == 1:
            warnings.warn(
                f"The feature {data.recipe.genes[0][j]!r} gives the label away. "
                f"If it is a label too, list it in {option('--ignore')}.",
                stacklevel=3,
            )


def _depth(data: Prepared) -> Floats | None:
    """Types differ in depth, so after scaling, even a gene of constant counts tells them apart."""
    if data.libraries is None or np.ptp(logs := np.log(data.libraries)) < 0.01:
        return None
    return np.asarray((logs - logs.mean())[:, None] ** [1, 2, 3])


def _ranking(data: Prepared, screen: str) -> str | Floats:
    """The classifier's `screen_by`."""
    if screen == "between":
        return "share" if data.recipe.target_sum is None else "variance"
    if data.recipe.target_sum is None:
        advice = option("--screen between", "screen='between'")
        raise ValueError(f"Variable genes are ranked on counts or log values. Use {advice}.")
    import scanpy  # Slow to import.

    cells = anndata.AnnData(sparse.csr_matrix(data.X))
    ranked = scanpy.pp.highly_variable_genes(cells, out=True)
    return np.asarray(ranked["dispersions_norm"].fillna(-1e6))
