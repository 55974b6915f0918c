"""A reference's hierarchy: from its label columns, a file, Cell Ontology ids, or its own cells."""

import json
import os
from collections.abc import Hashable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mrlr_cvx.arrays import Indices, Mask
from mrlr_cvx.averages import class_means_and_variances
from mrlr_cvx.files import PathLike, begins_with, write_text
from mrlr_cvx.hierarchy.label_table import LabelTable
from mrlr_cvx.hierarchy.learning import learned_sets
from mrlr_cvx.hierarchy.ontology import ontology_sets
from mrlr_cvx.hierarchy.sets import Hierarchy
from mrlr_cvx.messages import listing, suggestion
from mrlr_cvx.tables import as_labels

# A hierarchy is learned from this share of each class, within these numbers of cells.
_SHARE, _FEWEST, _MOST = 0.2, 3, 100
_N_GENES = 1000


def combined(table: LabelTable, extra: Any) -> Hierarchy:
    """The sets of the label columns, and more from a Hierarchy, a dict or a JSON file."""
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
    known = [*table.classes, *table.sets, *sets]
    for wrong in sorted({member for members in sets.values() for member in members} - set(known)):
        raise ValueError(f"No cell has the hierarchy's label {wrong!r}. {suggestion(wrong, known)}")
    weights: dict[Hashable, float] = {str(name): weight for name, weight in more.weights.items()}
    classes = [name for name in table.classes if name in sets.get(str(name), [name])]
    return Hierarchy(table.sets | sets, weights=table.weights | weights, classes=classes)


def from_ontology(table: LabelTable, ids: pd.Series) -> dict[Hashable, list[Hashable]]:
    """A class with no id, or with CELLxGENE's "unknown", is in no set."""
    ids = as_labels(ids, ["unknown"]).set_axis(table.labels.index)
    is_used = table.labels.isin(table.classes) & ids.notna()
    terms = ids[is_used].groupby(table.labels[is_used]).unique()
    if terms.empty:
        raise ValueError("No labelled cell has a Cell Ontology id. Check the column.")
    for label, found in terms[terms.map(len) > 1].items():
        raise ValueError(f"The class {label!r} has the ids {listing(found, 3)}. Give it one.")
    sets = ontology_sets(terms.str[0].to_dict())
    have = set(map(frozenset, table.sets.values()))
    return {
        name: members
        for name, members in sets.items()
        if name not in table.sets and frozenset(members) not in have
    }


def from_cells(
    X: Any, y: pd.Series, is_expression: bool, seed: Any
) -> tuple[dict[Hashable, list[Hashable]], Mask]:
    """The sets, and the cells that they were learned from, which must not test them too."""
    codes, classes = pd.factorize(y, sort=True)
    rows = _a_few_of_each(codes, np.random.default_rng(seed if isinstance(seed, int) else 0))
    X, codes, sizes = X[rows], codes[rows], np.bincount(codes[rows])[:, None]
    means, variances = class_means_and_variances(X, codes)
    # A few genes are far higher than all others. In these units, each has about one vote.
    units = means.var(axis=0) + variances.mean(axis=0) + 0.3 * is_expression + 1e-300
    genes = np.argsort(-means.var(axis=0) / units)[:_N_GENES]
    noise = (variances / np.maximum(sizes - 1, 1) / units)[:, genes].sum(axis=1)
    sets = learned_sets((means / np.sqrt(units))[:, genes], noise, classes.tolist())
    return sets, np.isin(np.arange(len(y)), rows)


def _a_few_of_each(codes: Indices, rng: np.random.Generator) -> Indices:
    taken = []
    for k in range(codes.max() + 1):
        rows = rng.permutation(np.flatnonzero(codes == k))
        fewest = min(_FEWEST, (len(rows) + 1) // 2)
        taken.append(rows[: min(max(int(_SHARE * len(rows)), fewest), _MOST)])
    return np.sort(np.concatenate(taken))


def is_replaceable(path: Path) -> bool:
    """The file is there to be edited, so one with any set in it is never replaced unasked."""
    return begins_with(rb"\{\}\s*$")(path)


def write_sets(hierarchy: Hierarchy, path: PathLike) -> None:
    nested = {name: list(chain(*hierarchy.children(name))) for name in hierarchy.sets}
    write_text(path, json.dumps(nested, indent=2, ensure_ascii=False) + "\n")
