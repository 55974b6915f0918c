"""One file a loss. Each states the loss ℓ(z, y) of a row in cvxpy.

A built-in loss also gives, in numpy, what the certificate needs. Z and Y are n × K, and the row
weights w sum to 1.
"""

from typing import Any

from mrlr_reference.errors import InputError
from mrlr_reference.losses.multinomial import Multinomial
from mrlr_reference.losses.own import OwnLoss
from mrlr_reference.losses.squares import Squares
from mrlr_reference.own_terms import OwnTerm

__all__ = ["BuiltInLoss", "Loss", "Multinomial", "OwnLoss", "Squares", "loss_from"]

BuiltInLoss = Multinomial | Squares
Loss = BuiltInLoss | OwnLoss
_BY_NAME: dict[str, BuiltInLoss] = {"multinomial": Multinomial(), "squares": Squares()}


def loss_from(given: Any) -> Loss:
    if not isinstance(given, str):
        return OwnLoss(OwnTerm.checked("loss", given))
    if given not in _BY_NAME:
        names = ", ".join(map(repr, _BY_NAME))
        raise InputError(f"loss must be {names} or a function loss(z, y), not {given!r}.")
    return _BY_NAME[given]
