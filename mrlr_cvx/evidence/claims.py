"""The evidence for a fit's features and splits, and the tables of what it supports."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from mrlr_cvx.arrays import Floats, Mask
from mrlr_cvx.hierarchy.resolution import spreads

GIVEN_OTHERS, ALONE, UNDECIDED, FUSED = "given the others", "alone", "undecided", "fused"


@dataclass(frozen=True, eq=False)
class Evidence:
    """Each array has a row for each selected feature. Those of splits have a column for each set.

    matters, splits : adjusted p-values
    splits_given_others : the same without the test of a feature alone, so never smaller
    matters_frequency, splits_frequency : the share of resamples that make the claim
    """

    matters: Floats
    splits: Floats
    splits_given_others: Floats
    matters_frequency: Floats | None = None
    splits_frequency: Floats | None = None


def supported_resolution(
    raw: pd.DataFrame, evidence: Evidence, sets: Mapping[Hashable, list[int]], rate: float
) -> pd.DataFrame:
    """The fit's own table, in the order of `evidence`, cut down to the claims that hold."""
    holds = [set(compress(sets, row)) for row in evidence.splits <= rate]
    pairs = list(zip(raw["splits"], holds, strict=True))
    splits = [tuple(name for name in found if name in held) for found, held in pairs]
    undecided = [tuple(name for name in found if name not in held) for found, held in pairs]
    kinds = [
        kind if not unsure else "mixed" if sure else UNDECIDED
        for kind, sure, unsure in zip(raw["resolution"], splits, undecided, strict=True)
    ]
    table = raw.assign(
        resolution=kinds, splits=splits, undecided=undecided, p_adjusted=evidence.matters
    )
    if evidence.matters_frequency is not None:
        table["frequency"] = evidence.matters_frequency
    return table[evidence.matters <= rate]


def split_table(
    rows: Floats,
    features: Sequence[Hashable],
    classes: Sequence[Hashable],
    sets: Mapping[Hashable, list[int]],
    evidence: Evidence,
    rate: float,
) -> pd.DataFrame:
    """`rows` has the selected features' coefficients per standard deviation."""
    effects = spreads(rows, list(sets.values()))
    verdicts = np.select(
        [effects == 0, evidence.splits_given_others <= rate, evidence.splits <= rate],
        [FUSED, GIVEN_OTHERS, ALONE],
        UNDECIDED,
    )
    is_supported: Mask = np.isin(verdicts, [GIVEN_OTHERS, ALONE])
    names, members = list(sets), list(sets.values())
    feature, index = np.nonzero(np.broadcast_to([len(m) > 1 for m in members], effects.shape))
    order = np.lexsort((-effects[feature, index], ~is_supported[feature, index], index))
    at = feature[order], index[order]
    table = pd.DataFrame(
        {
            "feature": [features[j] for j in at[0].tolist()],
            "set": [names[each] for each in at[1].tolist()],
            "effect": effects[at],
            "favours": [
                favoured_classes(rows[j], members[each], classes) if effects[j, each] else ()
                for j, each in zip(*at, strict=True)
            ],
            "p_adjusted": evidence.splits[at],
            "supported": is_supported[at],
            "evidence": verdicts[at],
        }
    )
    if evidence.splits_frequency is not None:
        table["frequency"] = evidence.splits_frequency[at]
    return table


def favoured_classes(
    row: Floats, members: list[int], classes: Sequence[Hashable]
) -> tuple[Hashable, ...]:
    """Those in the upper half of the coefficients' range, the highest first."""
    middle = (row[members].max() + row[members].min()) / 2
    return tuple(classes[k] for k in sorted(members, key=lambda k: -row[k]) if row[k] > middle)
