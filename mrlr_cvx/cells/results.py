"""From a query's scores to its table of labels, and from that table into an AnnData."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from mrlr_cvx.arrays import Floats
from mrlr_cvx.cells.labelling import NOVELTY, UNASSIGNED
from mrlr_cvx.cells.matrix import Cells
from mrlr_cvx.cells.scoring import Scoring
from mrlr_cvx.cells.sources import Source
from mrlr_cvx.cells.voting import make_vote
from mrlr_cvx.tables import as_labels, find_column

PROBABILITIES = "mrlr_proba"


class Rule(NamedTuple):
    """See `CellModel.annotate`."""

    threshold: float
    max_novelty: float
    within: str | None
    vote: str | None
    probabilities: bool


def label_cells(scoring: Scoring, rule: Rule, source: Source, cells: Cells) -> pd.DataFrame:
    labeller, known, obs, parts = scoring.labeller, None, cells.obs, []
    if rule.within:
        known = as_labels(obs[find_column(rule.within, obs.columns)], [UNASSIGNED])
    chunks = _opinions(scoring, rule, known)
    if rule.vote:
        vote = make_vote(source, cells, rule.vote)
        voted = vote(np.vstack([opinions for _, opinions in chunks]))
        chunks = ((span, voted[span]) for span in cells.chunks())
    for span, opinions in chunks:
        P, novelty, fits_set = opinions[:, :-2], np.exp(opinions[:, -2]), opinions[:, -1] >= 0.5
        given = None if known is None else known.iloc[span]
        if given is not None and rule.vote:  # Other cells may have voted outside the known set.
            P = P * labeller.allowed(given)
            P /= np.maximum(P.sum(axis=1, keepdims=True), 1e-300)
        is_open = labeller.open_to(P, novelty > rule.max_novelty, fits_set, given)
        part = labeller(P, rule.threshold, is_open).assign(**{NOVELTY: novelty})
        if rule.probabilities:
            names = [f"p({name})" for name in labeller.names[: P.shape[1]]]
            part = pd.concat([part, pd.DataFrame(P, columns=names)], axis=1)
        parts.append(part)
    return pd.concat(parts).set_axis(obs.index.rename("cell"))


def _opinions(
    scoring: Scoring, rule: Rule, known: pd.Series | None
) -> Iterator[tuple[slice, Floats]]:
    """What a vote averages: the probabilities, the log novelty, and whether a cell fits its set."""
    for span, (z, novelty, novelty_in_set) in scoring.chunks(known, rule.max_novelty):
        fits_set = np.where(np.isnan(novelty), np.nan, novelty_in_set <= rule.max_novelty)
        yield span, np.column_stack([softmax(z, axis=1), np.log(novelty + 1e-12), fits_set])


def split_probabilities(labels: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The columns up to the novelty, and the probabilities after it, named by class."""
    end = labels.columns.get_loc(NOVELTY) + 1
    return labels.iloc[:, :end], labels.iloc[:, end:].rename(columns=lambda name: name[2:-1])


def as_key(name: object) -> str:
    """HDF5 and zarr read a slash as a folder, and anndata keeps "_index" for itself."""
    return {"_index": "index", "": "row"}.get(str(name), str(name).replace("/", "_"))


def for_anndata(labels: pd.DataFrame, index: pd.Index) -> tuple[dict[str, Any], pd.DataFrame]:
    """The columns for `.obs`, and the table for `.obsm`."""
    named, P = split_probabilities(labels)
    columns = {f"mrlr_{as_key(name)}": column.array for name, column in named.items()}
    return columns, P.rename(columns=as_key).set_axis(index)


def write_into(data: Any, labels: pd.DataFrame) -> None:
    columns, P = for_anndata(labels, data.obs_names)
    data.obs = data.obs.assign(**columns)
    data.obsm[PROBABILITIES] = P
