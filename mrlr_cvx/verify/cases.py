"""One input to a prox or a solver, which prints as code."""

from copy import deepcopy
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

import numpy as np

from mrlr_cvx.arrays import Floats, Indices


def as_code(value: Any) -> str:
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.ndim == 0):
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return f"float({str(value)!r})"
    if isinstance(value, np.ndarray):
        return f"np.array({value.tolist()!r})".replace("inf", "np.inf").replace("nan", "np.nan")
    return repr(value)


@dataclass(frozen=True, repr=False, eq=False)
class Case:
    """Call a function as `function(*case.args, **case.kwargs)`. Both are fresh copies."""

    _n_positional: ClassVar[int]

    def items(self) -> list[tuple[str, Any]]:
        values = [(field.name, deepcopy(getattr(self, field.name))) for field in fields(self)]
        return [(name, value) for name, value in values if value is not None]

    @property
    def args(self) -> tuple[Any, ...]:
        return tuple(value for _, value in self.items()[: self._n_positional])

    @property
    def kwargs(self) -> dict[str, Any]:
        return dict(self.items()[self._n_positional :])

    def code(self, function: str) -> str:
        """Lines that set up the arguments and call `function`."""
        names = [name for name, _ in self.items()]
        call = [*names[: self._n_positional], *(f"{n}={n}" for n in names[self._n_positional :])]
        lines = [f"{name} = {as_code(value)}" for name, value in self.items()]
        return "\n".join([*lines, f"result = {function}({', '.join(call)})"])

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={as_code(value)}" for name, value in self.items())
        return f"{type(self).__name__}({arguments})"


class _WithSets:
    sets: list[list[int]]
    set_weights: Floats | None

    def relabelled_sets(self, order: Indices) -> dict[str, Any]:
        """The sets and their weights, reversed, once class order[k] is renamed k."""
        sets = [np.argsort(order)[members].tolist() for members in self.sets[::-1]]
        weights = None if self.set_weights is None else self.set_weights[..., ::-1]
        return {"sets": sets, "set_weights": weights}


@dataclass(frozen=True, repr=False, eq=False)
class ProxCase(Case, _WithSets):
    _n_positional = 4
    eta: Floats
    sets: list[list[int]]
    gamma: float
    lam: float
    set_weights: Floats | None = None

    @property
    def n_classes(self) -> int:
        return int(self.eta.shape[-1])

    def scaled(self, factor: float) -> ProxCase:
        return replace(
            self, eta=factor * self.eta, gamma=factor * self.gamma, lam=factor * self.lam
        )


@dataclass(frozen=True, repr=False, eq=False)
class SolveCase(Case, _WithSets):
    _n_positional = 5
    X: Floats
    y: Any  # Class numbers, or an n × K matrix of responses.
    sets: list[list[int]]
    gamma: float
    lam: float
    set_weights: Floats | None = None
    feature_weights: Floats | None = None
    sample_weight: Floats | None = None
    ridge: float | None = None
    offset: Floats | None = None
    fit_intercept: bool | None = None

    @property
    def n_classes(self) -> int:
        return int(self.y.shape[1] if self.y.ndim == 2 else self.y.max() + 1)

    def scaled(self, factor: float) -> SolveCase:
        """The same problem with X in other units. A ridge scales as a square."""
        ridge = None if self.ridge is None else factor**2 * self.ridge
        return replace(
            self, X=factor * self.X, gamma=factor * self.gamma, lam=factor * self.lam, ridge=ridge
        )

    def take(self, rows: Any = slice(None), columns: Any = slice(None)) -> SolveCase:
        """The case on these rows and columns of X."""
        by_name = {"y": rows, "sample_weight": rows, "offset": rows, "feature_weights": columns}
        if self.set_weights is not None and self.set_weights.ndim == 2:
            by_name["set_weights"] = columns
        taken = {name: value[by_name[name]] for name, value in self.items() if name in by_name}
        return replace(self, X=self.X[rows][:, columns], **taken)

    def relabelled(self, order: Indices) -> SolveCase:
        """The case once class order[k] is renamed k."""
        y = self.y[:, order] if self.y.ndim == 2 else np.argsort(order)[self.y]
        offset = None if self.offset is None else self.offset[:, order]
        return replace(self, y=y, offset=offset, **self.relabelled_sets(order))


@dataclass(frozen=True, repr=False, eq=False)
class MStepCase(Case):
    _n_positional = 5
    X: Floats
    y: Floats
    weights: Floats
    n_components: tuple[int, ...]
    thresholds: Floats
    parents: Indices | None = None
    tie_weights: Floats | None = None
