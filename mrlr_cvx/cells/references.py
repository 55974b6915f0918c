"""From labelled references to one prepared matrix, reading each of them once."""

import warnings
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from mrlr_cvx.arrays import Floats, Indices, Mask
from mrlr_cvx.averages import class_means, class_sums
from mrlr_cvx.cells.genes import Match, match_genes, with_symbols_first
from mrlr_cvx.cells.last_check import LastCheck, have_unit_spread, other_units
from mrlr_cvx.cells.matrix import Cells, describe_gaps, without_unmeasured
from mrlr_cvx.cells.preparation import check_range, refusal, rows_as_they_are
from mrlr_cvx.cells.profiles import Profiles
from mrlr_cvx.cells.quality import WHOLE_TRANSCRIPTOME, Quality, measure_quality, mitochondrial
from mrlr_cvx.cells.recipe import Recipe, Typical, default_target_sum, log_normalised
from mrlr_cvx.cells.spreadsheets import describe_cells
from mrlr_cvx.cells.values import Scale, Statement, are_whole, possible_scales
from mrlr_cvx.messages import listing, option
from mrlr_cvx.tables import as_labels, find_column

_MANY_FEATURES, _SMALLEST_PANEL = 200, 25


class Prepared(NamedTuple):
    recipe: Recipe  # With a profile for each of the sorted labels.
    X: Any
    rows: Indices  # Which of all the references' cells the rows of X are.
    libraries: Floats | None = None


def label_columns(
    references: Sequence[Cells], columns: Sequence[str], missing: Collection[Any]
) -> pd.DataFrame:
    """A reference may lack a column that another has: it is labelled less deeply."""
    every = dict.fromkeys(name for cells in references for name in cells.obs.columns)
    table, marked = {}, False
    for column in columns:
        if not any(str(name).casefold() == column.casefold() for name in every):
            find_column(column, every)
        parts = []
        for cells in references:
            has_it = column.casefold() in cells.obs.columns.astype(str).str.casefold()
            values = (
                cells.obs[find_column(column, cells.obs.columns)]
                if has_it
                else [None] * len(cells.obs)
            )
            parts.append(as_labels(values, missing))
            marked |= parts[-1].count() < as_labels(values).count()
        table[column] = pd.concat(parts, ignore_index=True)
        distinct = pd.Index(table[column].dropna().unique(), dtype=object)
        if len(twins := distinct[distinct.str.casefold().duplicated(keep=False)]):
            pair = sorted(twins, key=str.casefold)[:2]
            raise ValueError(
                f"The column {column!r} has both {pair[0]!r} and {pair[1]!r}. Spell them alike."
            )
    if missing and not marked:
        raise ValueError(f"No cell has a label from {option('--unlabelled')}: {listing(missing)}.")
    return pd.DataFrame(table)


def _recognise(cells: Cells, stated: Statement, may_be_plain: bool) -> tuple[Cells, Scale]:
    """The reference's scale, and its cells without any columns that only describe them."""
    by_name, by_value = (
        describe_cells(cells) if cells.is_table else np.zeros((2, len(cells.var)), bool)
    )
    genes = cells.only(~(by_name | by_value))
    sample = without_unmeasured(genes.sample)[0]
    [scale, *_] = possible_scales(sample, sample, stated, cells.log_base)
    if may_be_plain and stated == Statement() and _is_plain(scale, sample, cells.is_table):
        scale = Scale("as-is")
    if scale.kind == "as-is":
        return cells, scale
    if by_value.any():
        odd = listing(cells.var.index[by_value])
        warnings.warn(
            f"The values of {odd} are unlike the genes', so they are left out.", stacklevel=4
        )
    return genes, scale


def _is_plain(scale: Scale, sample: Any, is_table: bool) -> bool:
    """Whether these are measurements of some other kind than expression."""
    n_rows, n_features = sample.shape
    has_zeros = sample.nnz < 0.98 * n_rows * n_features
    if scale.is_guess:
        return n_features < _MANY_FEATURES or not has_zeros or have_unit_spread(sample)
    if n_features >= _MANY_FEATURES or not is_table:
        return False
    if n_features < _SMALLEST_PANEL or not has_zeros or not scale.is_expression:
        return True
    # Counts have a long tail. Scores, grades and pixels do not.
    linear = scale.linear(sample.data)
    return bool(linear.max(initial=0) < 4 * np.median(linear))


def _shared_genes(
    references: Sequence[Cells], allowed: list[list[list[str]]]
) -> tuple[list[list[str]], list[Match]]:
    """The first reference's genes that all have, and each reference's match to those."""
    names = with_symbols_first(references[0].var, references[0].names)
    first = np.flatnonzero(~pd.Index(names[0]).duplicated())
    genes = _only(names, first)
    others = [cells.names for cells in references[1:]] + allowed
    matches = [match_genes(genes[:1], names[:1]), *(match_genes(genes, each) for each in others)]
    kept = np.flatnonzero(np.all([match.found for match in matches], axis=0))
    if not len(kept):
        raise ValueError("The files have no gene in common. Name their genes in the same way.")
    return _only(genes, kept), [match.among(kept) for match in matches[: len(references)]]


def _only(genes: list[list[str]], kept: Indices) -> list[list[str]]:
    return [[naming[j] for j in kept.tolist()] for naming in genes]


def prepare(
    given: Sequence[Cells],
    labels: pd.Series,
    allowed_genes: list[list[list[str]]],
    stated: Statement,
    target_sum: float | None,
    quality: Quality,
) -> Prepared:
    """The labelled cells that pass the filter, on the allowed genes that every reference has."""
    first, scale = _recognise(given[0], stated, may_be_plain=target_sum is None)
    references, scales = [first], [scale]
    for cells in given[1:]:
        cells, own = (cells, scale) if scale.kind == "as-is" else _recognise(cells, stated, False)
        if own.kind != scale.kind and not (own.is_expression and scale.is_expression):
            raise refusal(cells, f"look {own}", f"values like the first reference's: {scale}")
        references.append(cells)
        scales.append(own)
    genes, matches = _shared_genes(references, allowed_genes)
    if not scale.is_expression:
        return _as_they_are(references, matches, genes, scale, labels, stated)
    return _normalised(
        list(map(_Expression, references, matches, scales)), genes, labels, target_sum, quality
    )


def _as_they_are(
    references: Sequence[Cells],
    matches: Sequence[Match],
    genes: list[list[str]],
    scale: Scale,
    labels: pd.Series,
    stated: Statement,
) -> Prepared:
    parts = [
        np.vstack([rows_as_they_are(cells, span, match).toarray() for span in cells.chunks()])
        for cells, match in zip(references, matches, strict=True)
    ]
    for later in parts[1:] if stated.values == "auto" else ():
        extremes = np.array([parts[0].min(axis=0), parts[0].max(axis=0)])
        if finding := other_units(later, extremes, parts[0].std(axis=0), genes[0]):
            raise ValueError(f"{finding} in a later reference. Give all in the same units.")
    rows = np.flatnonzero(labels.notna())
    X = np.vstack(parts)[rows]
    profiles = class_means(X, pd.factorize(labels.iloc[rows], sort=True)[0])
    return Prepared(Recipe(scale.kind, str(scale), None, genes, profiles, Typical()), X, rows)


class _Expression:
    """One reference's linear values on the shared genes, and what was seen while reading them."""

    def __init__(self, cells: Cells, match: Match, scale: Scale) -> None:
        self.cells, self.scale, self.check = cells, scale, LastCheck(cells.obs.index)
        self.blocks, self.unmeasured = list[Any](), np.zeros(match.n_genes, dtype=bool)
        self.quality = np.full((len(cells.obs), 2), np.nan)
        is_filtered = scale.kind == "counts" and len(cells.var) >= WHOLE_TRANSCRIPTOME
        is_mito = mitochondrial(cells.names) if is_filtered else None
        for span in cells.chunks():
            block, unmeasured = without_unmeasured(cells.rows(span))
            check_range(cells, shared := match.gather(block), scale)
            self.check.add(span, shared)
            self.blocks.append(scale.linear_rows(shared))
            self.unmeasured[match.gather(unmeasured).indices] = True
            if is_mito is not None:
                self.quality[span] = measure_quality(block, is_mito)


def _normalised(
    parts: Sequence[_Expression],
    genes: list[list[str]],
    labels: pd.Series,
    target_sum: float | None,
    quality: Quality,
) -> Prepared:
    measured = _measured(np.any([part.unmeasured for part in parts], axis=0), genes[0])
    X = sparse.vstack([block for part in parts for block in part.blocks], format="csr")
    for part in parts:
        part.blocks.clear()
    libraries = X @ measured
    rows = np.flatnonzero(labels.notna() & (libraries > 0))
    if lost := set(labels.dropna()) - set(labels.iloc[rows]):
        raise ValueError(f"Every cell of {listing(sorted(lost))} has only zeros. Check the values.")
    rows = rows[
        quality.passes(np.vstack([part.quality for part in parts])[rows], labels.iloc[rows])
    ]

    scale = parts[0].scale
    is_normalised_log = scale.kind == "log" and not are_whole(X.data[:100_000])
    is_panel = len(parts[0].cells.var) < WHOLE_TRANSCRIPTOME
    target = target_sum or default_target_sum(libraries[rows], is_normalised_log, is_panel)
    X, libraries = X if len(rows) == X.shape[0] else X[rows], libraries[rows]
    classes = pd.factorize(labels.iloc[rows], sort=True)[0]
    shares = class_sums(X, classes, 1 / libraries) / np.bincount(classes)[:, None]
    typical = _checked(parts, Profiles(shares, measured))
    X.sum_duplicates()
    X = log_normalised(X if measured.all() else X[:, measured], libraries, target)
    taken_as = " and ".join(dict.fromkeys(str(part.scale) for part in parts))
    genes, shares = _only(genes, np.flatnonzero(measured)), shares[:, measured].astype(np.float32)
    return Prepared(
        Recipe(scale.kind, taken_as, target, genes, shares, typical), X, rows, libraries
    )


def _checked(parts: Sequence[_Expression], profiles: Profiles) -> Typical:
    """The last check. What is typical of the first reference sets the standard for all."""
    inspections = [part.check.inspect(part.scale, profiles) for part in parts]
    typical = inspections[0].typical()
    for part, inspection in zip(parts, inspections, strict=True):
        if finding := inspection.finding(typical):
            raise refusal(part.cells, finding, "counts or their logs")
    return typical


def _measured(is_unmeasured: Mask, names: list[str]) -> Mask:
    """An outer join leaves NaN in the genes that some of the cells were not measured on."""
    if is_unmeasured.any():
        gaps = describe_gaps(is_unmeasured)
        shown = listing(np.compress(is_unmeasured, names), 3)
        warnings.warn(f"{gaps}, and are left out: {shown}.", stacklevel=5)
    return ~is_unmeasured
