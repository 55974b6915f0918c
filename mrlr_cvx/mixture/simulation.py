"""Simulated nested mixtures. The designs are this project's own: the paper's is not available."""

from dataclasses import dataclass, replace

import numpy as np

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.messages import suggestion
from mrlr_cvx.random_rows import autoregressive_rows

_N_STRONG = _N_WEAK = 6


@dataclass(frozen=True)
class Design:
    n_rows: int = 800
    n_features: int = 120
    correlation: float = 0.3
    noise_sd: float = 0.5
    shares: tuple[float, ...] = (0.3, 0.2, 0.3, 0.2)
    parents: tuple[int, ...] = (0, 0, 1, 1)
    strong: tuple[float, ...] = (1.0, -1.0)  # A strong variable's effect in each group, up to sign.
    weak: float = 0.5  # Sibling subgroups have ± this.
    intercepts: tuple[float, ...] | None = None  # Of the groups.
    n_shared: int = 0  # Further variables, with effect 1 in every component.


_STATED = Design()
DESIGNS = {
    "stated": _STATED,
    "same-sign": replace(_STATED, strong=(2.5, 0.5)),
    "shared-effect": replace(_STATED, n_shared=2),
    "intercepts": replace(_STATED, intercepts=(2.0, -2.0)),
    "three-five": replace(
        _STATED, shares=(0.2,) * 5, parents=(0, 0, 1, 1, 2), strong=(1.5, -1.5, 0.0)
    ),
    "correlated": replace(_STATED, correlation=0.7),
    "wide": replace(_STATED, n_rows=500, n_features=1000),
    "few-rows": replace(_STATED, n_rows=250),
    "noisy": replace(_STATED, noise_sd=1.0),
}


@dataclass(frozen=True)
class MixtureSample:
    """`coef` (components × p) and `labels` are lists: the groups', then the subgroups'."""

    X: Floats
    y: Floats
    coef: list[Floats]
    labels: list[Indices]
    true_responsibilities: Floats  # Of the subgroups, under the true parameters.
    parents: Indices


def simulate(
    design: str | Design = "stated", random_state: int | np.random.Generator | None = None
) -> MixtureSample:
    """Six strong and six weak variables, at random places and with random signs."""
    if isinstance(design, str):
        if design not in DESIGNS:
            raise ValueError(f"There is no design {design!r}. {suggestion(design, DESIGNS)}")
        design = DESIGNS[design]
    rng, parents = np.random.default_rng(random_state), np.array(design.parents)
    chosen = rng.choice(design.n_features, _N_STRONG + _N_WEAK + design.n_shared, replace=False)
    strong, weak, shared = np.split(chosen, [_N_STRONG, _N_STRONG + _N_WEAK])
    groups = np.zeros((len(design.strong), design.n_features))
    groups[:, strong] = np.outer(design.strong, rng.choice([-1.0, 1.0], _N_STRONG))
    groups[:, shared] = 1.0
    subgroups = groups[parents]
    for group in range(len(groups)):
        if len(children := np.flatnonzero(parents == group)) > 1:
            sides = np.linspace(design.weak, -design.weak, len(children))
            subgroups[np.ix_(children, weak)] = np.outer(sides, rng.choice([-1.0, 1.0], _N_WEAK))

    X = autoregressive_rows(design.n_rows, design.n_features, design.correlation, rng)
    means = X @ subgroups.T + (np.array(design.intercepts)[parents] if design.intercepts else 0.0)
    labels = rng.choice(len(parents), design.n_rows, p=design.shares)
    y = means[np.arange(len(X)), labels] + rng.normal(0.0, design.noise_sd, len(X))
    odds = design.shares * np.exp(-0.5 * ((y[:, None] - means) / design.noise_sd) ** 2)
    responsibilities = odds / odds.sum(axis=1, keepdims=True)
    return MixtureSample(
        X, y, [groups, subgroups], [parents[labels], labels], responsibilities, parents
    )
