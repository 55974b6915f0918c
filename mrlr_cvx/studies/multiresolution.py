"""The simulation study of Molstad and Motwani."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product

import numpy as np
from scipy.special import rel_entr

from mrlr_cvx.hierarchy.resolution import is_fused, model_size
from mrlr_cvx.models.simulation import Simulation, simulate
from mrlr_cvx.studies.competitors import METHODS, Estimate
from mrlr_cvx.studies.runner import Cell, timed


def cells(
    designs: Sequence[str],
    models: Sequence[int],
    sizes: Sequence[int],
    methods: Sequence[str],
    replicates: int | None,
    seed: int,
) -> list[Cell]:
    """By default, 100 replicates at p = 100 and 20 elsewhere."""
    return [
        {
            "sets": design,
            "model": model,
            "p": p,
            "replicate": replicate,
            "seed": seed,
            "method": method,
        }
        for design, p, model in product(designs, sizes, models)
        for replicate in range(replicates or (100 if p == 100 else 20))
        for method in methods
        if method != "Coarse-Approx" or design == "nested"
    ]


@lru_cache(maxsize=1)  # Every method sees the same data, and they run one after another.
def _draw(nested: bool, model: int, p: int, replicate: int, seed: int) -> Simulation:
    rng = np.random.default_rng([seed, nested, model, p, replicate])
    while True:  # With a class missing from the training rows, there is no minimiser.
        drawn = simulate(model, p, nested=nested, random_state=rng)
        if len(np.unique(drawn.train.y)) == drawn.beta.shape[1]:
            return drawn


def evaluate(sets: str, model: int, p: int, replicate: int, seed: int, method: str) -> list[Cell]:
    drawn = _draw(sets == "nested", model, p, replicate, seed)
    estimate, seconds = timed(METHODS[method], drawn)
    return [metrics(drawn, estimate) | {"seconds": seconds}]


def metrics(drawn: Simulation, estimate: Estimate) -> Cell:
    P, truth, active = estimate.probabilities, drawn.test.probabilities, drawn.beta.any(axis=1)
    found = {
        "hellinger": np.linalg.norm(np.sqrt(P) - np.sqrt(truth), axis=1).mean() / np.sqrt(2),
        "kl": rel_entr(P, truth).sum(axis=1).mean(),
        "error": np.mean(P.argmax(axis=1) != drawn.test.y),
    }
    if (claimed := estimate.splits) is not None:
        used = np.asarray(np.hstack(estimate.betas).any(axis=1))
        selected = used if estimate.selected is None else estimate.selected
        true = ~is_fused(drawn.beta, drawn.sets)
        found["tpr"], found["tnr"] = selected[active].mean(), 1 - selected[~active].mean()
        found["size"] = sum(map(model_size, estimate.betas))
        found["fsr"] = (claimed & ~true).sum() / max(claimed.sum(), 1)
        found["power"] = claimed[true].mean()
        if len(estimate.betas) == 1:
            found["exact"] = np.mean((selected & (claimed == true).all(axis=1))[active])
            found["partial"] = np.mean((selected & (claimed >= true).all(axis=1))[active])
    return {name: float(value) for name, value in found.items()}
