"""The one rule that turns probabilities into labels, so that no two of them contradict.

`label` is the smallest class or set whose probability reaches the threshold. A novel cell may have
only the largest set of its class. `fine_label` is the most probable class inside `label`, and each
level gives the name that it has for that class.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mrlr_cvx.arrays import Floats, Indices, Mask
from mrlr_cvx.cells.names import positions_in
from mrlr_cvx.messages import suggestion

UNASSIGNED = "Unassigned"
THRESHOLD = 0.7
RESERVED = ("cell", "fine_label", "label", "probability")
NOVELTY = "novelty"


class Labeller:
    def __init__(
        self,
        classes: Sequence[Hashable],
        sets: Mapping[Hashable, list[int]],
        levels: Mapping[str, Sequence[str | None]],
    ) -> None:
        self._classes, self._levels = list(classes), levels
        self.names = [*classes, *sets]
        self.members = np.eye(len(self.names), len(classes), dtype=bool)
        for row, members in zip(self.members[len(classes) :], sets.values(), strict=True):
            row[members] = True
        sizes = self.members.sum(axis=1)
        is_part = self.members & ((sizes > 1) & (sizes < len(classes)))[:, None]
        self._largest = np.where(is_part.any(axis=0), (is_part * sizes[:, None]).argmax(axis=0), -1)

    def largest_sets(self) -> list[Indices]:
        """For each class, the members of its largest set short of all classes, if it has one."""
        return [np.flatnonzero(self.members[index] & (index >= 0)) for index in self._largest]

    def open_to(self, P: Floats, is_novel: Mask, fits_set: Mask, known: pd.Series | None) -> Mask:
        """The labels that each cell may have. One that is known of a novel cell is all it gets."""
        is_open, rows = np.ones((len(P), len(self.names)), dtype=bool), np.flatnonzero(is_novel)
        only = np.where(fits_set[rows], self._largest[P[rows].argmax(axis=1)], -1)
        if known is not None:
            offered = np.ones(len(self.names), dtype=bool)
            given = positions_in(pd.Index(self.names), pd.Index(known.iloc[rows]), offered)
            only = np.where(given >= 0, given, only)
        is_open[rows] = only[:, None] == np.arange(len(self.names))
        return is_open

    def allowed(self, known: pd.Series) -> Mask:
        """The classes that each known label leaves open. A missing label leaves them all."""
        codes, names = pd.factorize(known)
        for wrong in set(names) - set(self.names):
            raise ValueError(f"The model has no label {wrong!r}. {suggestion(wrong, self.names)}")
        rows = [self.members[self.names.index(name)] for name in names]
        return np.asarray(np.array([*rows, np.ones(len(self._classes), dtype=bool)])[codes])

    def __call__(self, P: Floats, threshold: float, is_open: Mask | bool = True) -> pd.DataFrame:
        """A row of NaN in P, a cell with nothing to go by, gets no label but "Unassigned"."""
        sums, rows = P @ self.members.T, np.arange(len(P))
        passes = (sums >= threshold - 1e-12) & is_open
        # Fewer classes come first, then the higher probability, then a class before a set.
        chosen = np.where(passes, self.members.sum(axis=1) - sums / 2, np.inf).argmin(axis=1)
        assigned = np.asarray(passes.any(axis=1))
        fine = np.where(self.members[chosen] | ~assigned[:, None], P, -1.0).argmax(axis=1)
        probability = np.minimum(sums[rows, np.where(assigned, chosen, fine)], 1.0)
        fine[np.isnan(probability)] = -1
        columns = {
            "fine_label": _categorical(self._classes, fine),
            "label": _categorical(
                [*self.names, UNASSIGNED], np.where(assigned, chosen, len(self.names))
            ),
            "probability": probability,
        }
        return pd.DataFrame(
            columns | {name: _categorical(v, fine) for name, v in self._levels.items()}
        )


def _categorical(names: Sequence[Any], positions: Indices) -> pd.Categorical:
    """names[positions], where −1 is missing."""
    codes, categories = pd.factorize(np.array(names, dtype=object))
    return pd.Categorical.from_codes(np.append(codes, -1)[positions], categories)
