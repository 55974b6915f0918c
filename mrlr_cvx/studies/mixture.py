"""The nested mixture against mixtures fitted a level at a time, on this project's own designs."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score, rand_score

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.files import write_text
from mrlr_cvx.messages import suggestion
from mrlr_cvx.mixture.estimator import NestedMixtureRegression
from mrlr_cvx.mixture.simulation import DESIGNS, MixtureSample, simulate
from mrlr_cvx.studies.runner import Cell, markdown, timed

# The report's files, and how each starts.
REPORT = {"results.csv": rb"design,replicate,seed,", "tables.md": rb"\| design \| level \|"}

# The paper's model: Gaussian noise, and a variance for each component.
_PLAIN: dict[str, Any] = {"noise": "gaussian", "variances": "separate"}

Level = tuple[Floats, Indices]  # The coefficients, and each row's component.


def _fit(X: Floats, y: Floats, counts: Sequence[int], **options: Any) -> list[Level]:
    with warnings.catch_warnings():  # The counts are the true ones, whatever the data prefer.
        warnings.filterwarnings("ignore", "The data prefer fewer")
        model = NestedMixtureRegression(counts, verbose=False, **options).fit(X, y)
    return list(zip(model.coef_, model.assign(X, y), strict=True))


def _together(drawn: MixtureSample, **options: Any) -> list[Level]:
    return _fit(drawn.X, drawn.y, [len(coef) for coef in drawn.coef], **options)


def _separately(drawn: MixtureSample, **options: Any) -> list[Level]:
    return [_fit(drawn.X, drawn.y, [len(coef)], **options)[0] for coef in drawn.coef]


def _sequentially(drawn: MixtureSample) -> list[Level]:
    """Find the groups, and then the subgroups among each group's rows."""
    [(coef, groups)] = _fit(drawn.X, drawn.y, [len(drawn.coef[0])])
    counts = np.sort(np.bincount(drawn.parents))[::-1]  # The fitted groups are largest first.
    labels, coefs = np.zeros_like(groups), []
    for group, count in enumerate(counts):
        rows = groups == group
        if rows.sum() < 10:  # Too few to split: its subgroups are the group.
            inner, labels[rows] = np.tile(coef[group], (count, 1)), 0
        else:
            [(inner, labels[rows])] = _fit(drawn.X[rows], drawn.y[rows], [count])
        labels[rows] += counts[:group].sum()
        coefs.append(inner)
    return [(coef, groups), (np.vstack(coefs), labels)]


METHODS: dict[str, Callable[[MixtureSample], list[Level]]] = {
    "nested": _together,
    "separate": _separately,
    "nested-plain": partial(_together, **_PLAIN, mdsp=False),
    "nested-MDSP": partial(_together, **_PLAIN, mdsp=True),
    "S-FMR": partial(_separately, **_PLAIN, penalty="lasso", grouped=False),
    "G-FMR": partial(_separately, **_PLAIN, penalty="lasso"),
    "MG-FMR": partial(_separately, **_PLAIN),
    "sequential": _sequentially,
}


def cells(
    designs: Sequence[str] | None, methods: Sequence[str] | None, replicates: int, seed: int
) -> list[Cell]:
    for given, known in ((designs, DESIGNS), (methods, METHODS)):
        for wrong in set(given or ()) - set(known):
            raise ValueError(f"There is no {wrong!r}. {suggestion(wrong, known)}")
    return [
        {"design": design, "replicate": replicate, "seed": seed, "method": method}
        for design, replicate, method in product(
            designs or DESIGNS, range(replicates), methods or METHODS
        )
    ]


def evaluate(design: str, replicate: int, seed: int, method: str) -> list[Cell]:
    drawn = simulate(design, np.random.default_rng([seed, replicate]))
    levels, seconds = timed(METHODS[method], drawn)
    return [row | {"seconds": seconds} for row in metrics(drawn, levels)]


def metrics(drawn: MixtureSample, levels: Sequence[Level]) -> list[Cell]:
    by_group = drawn.true_responsibilities @ np.eye(len(drawn.coef[0]))[drawn.parents]
    rows = []
    for index, best_possible in enumerate([by_group, drawn.true_responsibilities]):
        (coef, labels), true_coef, true_labels = (
            levels[index],
            drawn.coef[index],
            drawn.labels[index],
        )
        selected, active = np.asarray(coef.any(axis=0)), true_coef.any(axis=0)
        errors = cdist(coef, true_coef, "sqeuclidean")
        found = {
            "TPR": selected[active].mean(),
            "FPR": selected[~active].mean(),
            "MSE": errors[linear_sum_assignment(errors)].sum(),
            "RI": rand_score(true_labels, labels),
            "ARI": adjusted_rand_score(true_labels, labels),
            "true ARI": adjusted_rand_score(true_labels, best_possible.argmax(axis=1)),
        }
        rows.append({"level": ["upper", "lower"][index]} | {k: float(v) for k, v in found.items()})
    return rows


def write_report(results: pd.DataFrame, folder: Path) -> str:
    grouped = results.drop(columns=["replicate", "seed"]).groupby(
        ["design", "level", "method"], sort=False
    )
    table = grouped.mean().map("{:.3f}".format)
    table["ARI"] += " ± " + grouped["ARI"].sem().map("{:.3f}".format)
    table["seconds"] = grouped["seconds"].median().map("{:.1f}".format)
    text = markdown(table.reset_index())
    write_text(folder / "results.csv", results.to_csv(index=False))
    write_text(folder / "tables.md", text + "\n")
    return text
