"""One file a penalty. Each is Σⱼ hⱼ(βⱼ), where

    hⱼ(ν) = vⱼ penalty(ν) + ½ ridgeⱼ ‖ν‖²,

and hⱼ is inf if ν breaks a forced tie, or if vⱼ is inf and ν is not zero.
"""

from typing import Any

import numpy as np

from mrlr_reference.checks import Array, Sets, class_sets, set_weights_for
from mrlr_reference.dual import finite_part
from mrlr_reference.errors import InputError
from mrlr_reference.own_terms import OwnTerm
from mrlr_reference.penalties.multiresolution import Multiresolution
from mrlr_reference.penalties.own import OwnPenalty

__all__ = ["Multiresolution", "OwnPenalty", "Penalty", "penalty_from"]

Penalty = Multiresolution | OwnPenalty


def penalty_from(
    given: Any, sets: Sets, n_classes: int, set_weights: Any, feature_weights: Array, ridge: float
) -> Penalty:
    members, each = class_sets(sets, n_classes), np.ones(len(feature_weights))
    w = set_weights_for(set_weights, len(each), len(members))
    shared = (members, n_classes, w, feature_weights, ridge * each)
    if given is None:
        return Multiresolution(*shared)
    if (finite_part(w) != np.isfinite(w)).any():
        raise InputError(
            "Your penalty is not given set_weights, so weight the sets inside it. Beside it, "
            "set_weights may hold only 1, and inf to force a tie."
        )
    return OwnPenalty(*shared, OwnTerm.checked("penalty", given), each)
