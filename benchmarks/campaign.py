"""Seeded hard instances: how many converge, and whether any gap is below the true excess.

    python benchmarks/campaign.py 100000 [--first 0] [--reference-every 500]

A seed gives one instance, so `draw(seed)` brings back any that the report names. The true excess
is taken over the best point known: the fit continued for further gradients, or the reference's.
"""

import argparse
import time
import warnings
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import mrlr_reference
import numpy as np
from mrlr_reference.certificate import built_in
from mrlr_reference.inputs import make_instance
from mrlr_reference.losses import Multinomial
from scipy import sparse

import mrlr_cvx

TOL = 1e-6
# What rounding coefficients to float64 may cost, as a share of the objective.
ROUNDING = 1e-13
TRAITS = (
    "heavy tails", "outlying rows", "collinear", "wide", "rare classes", "many classes",
    "deep sets", "crossing sets", "extreme weights", "tiny gamma", "separable",
)  # fmt: skip


@dataclass
class Instance:
    traits: list[str]
    X: Any
    y: Any
    sets: list[list[int]]
    gamma: float = 0.0
    lam: float = 0.0
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def args(self):
        return self.X, self.y, self.sets, self.gamma, self.lam


def _power(rng, low, high, size=None):
    return 10.0 ** rng.uniform(low, high, size)


def _features(rng, traits, is_large):
    n, p = rng.integers(20, 101), rng.integers(2, 16)
    if "wide" in traits:
        n, p = rng.integers(12, 26), rng.integers(50, 151)
    if is_large:
        n, p = (4 * n, 8 * p) if "wide" in traits else (600 + 10 * n, 30 + p)
    X = rng.normal(size=(n, p))
    if "heavy tails" in traits:
        X = rng.standard_t(rng.uniform(0.7, 2.5), (n, p)) if rng.random() < 0.6 else np.exp(3 * X)
    if "collinear" in traits:  # Near or exact copies of a few columns.
        sources = rng.integers(max(1, p // 3), size=p)
        X = X[:, sources] + _power(rng, -8, -1) * (rng.random() < 0.8) * X
    if rng.random() < 0.15:
        X = X * (rng.random((n, p)) < 0.4)
    return X


def _response(rng, traits, X, n_outputs, is_squares):
    p = X.shape[1]
    signal = X[:, : min(p, 5)] @ rng.normal(size=(min(p, 5), n_outputs))
    noise = _power(rng, -4, -1) if "separable" in traits else _power(rng, -0.3, 0.7)
    if is_squares:
        return signal + noise * rng.normal(size=signal.shape)
    n_common = n_outputs - rng.integers(1, n_outputs) * ("rare classes" in traits)
    y = (signal + noise * rng.gumbel(size=signal.shape))[:, :n_common].argmax(axis=1)
    while (counts := np.bincount(y, minlength=n_outputs)).min() == 0:
        y[rng.choice(np.flatnonzero(y == counts.argmax()))] = counts.argmin()
    return y


def _spoil_rows(rng, X, y):
    """Whole rows or some of their entries, and for squares sometimes the response as well."""
    n_rows, factor = rng.choice([1, 1, 2, 2, 4]), _power(rng, 3, 8)
    rows = np.arange(n_rows) if rng.random() < 0.3 else rng.choice(len(X), n_rows, replace=False)
    for i in rows:
        X[i, rng.random(X.shape[1]) < rng.choice([1.0, 1.0, 0.3])] *= factor
        if y.ndim == 2 and rng.random() < 0.3:
            y[i] *= factor
        factor = factor if rng.random() < 0.6 else _power(rng, 3, 8)


def _sets(rng, traits, n_outputs):
    order = rng.permutation(n_outputs).tolist()
    sets = [order[first : first + 3] for first in range(0, n_outputs - 1, 3)]
    if "deep sets" in traits:
        sets = [order[:size] for size in range(2, n_outputs + 1)]
    if "crossing sets" in traits:
        sizes = rng.integers(2, n_outputs, size=rng.integers(2, 5))
        sets += [rng.choice(n_outputs, size, replace=False).tolist() for size in sizes]
    return [list(members) for members in sorted({tuple(sorted(members)) for members in sets})]


def _options(rng, traits, n, p, n_outputs, n_sets):
    options = {}
    if rng.random() < 0.15:
        options["ridge"] = _power(rng, -8, 0)
    if rng.random() < 0.1:
        options["offset"] = _power(rng, -1, 1) * rng.normal(size=(n, n_outputs))
    if rng.random() < 0.1:
        options["fit_intercept"] = False
    if "extreme weights" in traits:
        shapes = {"sample_weight": n, "feature_weights": p, "set_weights": (p, n_sets)}
        for name in rng.choice(list(shapes), rng.integers(1, 4), replace=False).tolist():
            digits = rng.uniform(1, 4)
            weights = options[name] = _power(rng, -digits, digits, shapes[name])
            if name != "sample_weight":
                weights[1:][rng.random(weights[1:].shape) < 0.1] = np.inf
    return options


def _top_gamma(X, y, options):
    """γ_max at λ = 0, or with an offset or no intercept, about that."""
    Y = y if y.ndim == 2 else np.eye(y.max() + 1)[y]
    w = options.get("sample_weight", np.ones(len(y)))
    slope = (X.T * w) @ (Y - w @ Y / w.sum()) / w.sum()
    return (np.linalg.norm(slope, axis=1) / options.get("feature_weights", 1.0)).max() or 1.0


def draw(seed, is_large=False):
    """Each trait takes its turn, and half of the instances mix it with one or two more."""
    rng = np.random.default_rng(seed)
    others = rng.choice(TRAITS, rng.choice([0, 0, 1, 2])).tolist()
    traits = sorted({TRAITS[seed % len(TRAITS)], *others})
    X = _features(rng, traits, is_large)
    n_outputs = rng.integers(4, 9) if {"deep sets", "crossing sets"} & {*traits} else 0
    n_outputs = rng.integers(9, 21) if "many classes" in traits else n_outputs or rng.integers(2, 7)
    n_outputs = min(n_outputs, len(X))
    is_squares = rng.random() < 0.2 and "rare classes" not in traits
    y = _response(rng, traits, X, n_outputs, is_squares)
    sets = _sets(rng, traits, n_outputs)
    options = _options(rng, traits, *X.shape, n_outputs, len(sets))
    options["loss"] = "squares" if is_squares else "multinomial"

    calm = X.copy(), y.copy()
    if "outlying rows" in traits:
        _spoil_rows(rng, X, y)
    # Outlying rows set γ_max, so the γ that suits the other rows is up to 1e8 times smaller still.
    top = _top_gamma(*(calm if rng.random() < 0.5 else (X, y)), options)
    is_tiny = "tiny gamma" in traits
    gamma = top * _power(rng, *(-8, -4) if is_tiny else (-4 if "separable" in traits else -2.5, 0))
    lam = gamma * _power(rng, -2, 1) * (rng.random() < 0.85)
    X = sparse.csr_array(X) if rng.random() < 0.15 else X
    return Instance(traits, X, y, sets, gamma, lam, options)


class Verdict(NamedTuple):
    converged: bool
    gap: float
    excess: float  # Over the best point known, by the reference's objective.
    is_worse_than_start: bool
    reference_converged: bool | None

    @property
    def gap_is_false(self):
        return not self.gap >= self.excess - ROUNDING


def _objective(stated, beta, intercept):
    """In the processor's widest floats, as a huge row's predictor is a sum that cancels."""
    beta, (loss, penalty) = beta.astype(np.longdouble), built_in(stated)
    Z = stated.predictor(beta, intercept)
    if isinstance(loss, Multinomial):  # scipy's functions would take most of the campaign's time.
        Z = Z - Z.max(axis=1, keepdims=True)
        losses = np.log1p(np.sort(np.exp(Z))[:, :-1].sum(axis=1)) - (Z * stated.Y).sum(axis=1)
    else:
        losses = loss.value(Z, stated.Y)
    return stated.row_weights @ losses + penalty.value(beta, stated.gamma, stated.lam)


def judge(instance, with_reference=False, further=3000, further_tol=1e-10, tol=TOL):
    args, options = instance.args, instance.options
    stated = make_instance(*args, **options)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*did not converge")
        fit = mrlr_cvx.solve(*args, **options, tol=tol)
        tight = mrlr_cvx.solve(*args, **options, tol=further_tol, max_iter=further, warm_start=fit)
        conic = mrlr_reference.solve(*args, **options, max_iter=200) if with_reference else None
    value, *others = (_objective(stated, f.beta, f.intercept) for f in (fit, tight, conic) if f)
    start = _objective(stated, np.zeros(stated.shape), stated.null_model[0])
    return Verdict(
        fit.converged,
        fit.gap,
        float((value - min(others)) / value),
        not value <= start * (1 + ROUNDING),
        conic and conic.converged,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--reference-every", type=int, default=500, help="0 for never")
    parser.add_argument("--further", type=int, default=300, help="gradients to continue a fit for")
    parser.add_argument("--further-tol", type=float, default=1e-10, help="the gap to continue to")
    parser.add_argument("--tol", type=float, default=TOL)
    parser.add_argument("--large", action="store_true", help="large enough for float32 and metrics")
    given = parser.parse_args()
    drawn, failed, by_reference = Counter(), Counter(), Counter()
    seeds = {"Not converged": [], "Gap below the true excess": [], "Worse than the start": []}
    started = time.process_time()
    for seed in range(given.first, given.first + given.count):
        instance = draw(seed, given.large)
        with_reference = given.reference_every and seed % given.reference_every == 0
        # With dozens of crossing sets, the reference's certificate can take minutes.
        is_slow = {"crossing sets", "many classes"} <= {*instance.traits}
        stopping = given.further, given.further_tol, given.tol
        verdict = judge(instance, with_reference and not is_slow, *stopping)
        drawn.update([*instance.traits, "all"])
        failed.update([] if verdict.converged else [*instance.traits, "all"])
        by_reference[verdict.reference_converged] += 1
        faults = not verdict.converged, verdict.gap_is_false, verdict.is_worse_than_start
        for found, is_fault in zip(seeds.values(), faults, strict=True):
            found += [seed] * is_fault
    print("| Trait | Instances | Not converged |\n|---|---|---|")
    for trait in (*TRAITS, "all"):
        print(f"| {trait} | {drawn[trait]:,} | {failed[trait]:,} |")
    for name, found in seeds.items():
        print(f"{name}: {len(found)} ({len(found) / given.count:.3%})", *found[:30])
    tried = by_reference[True] + by_reference[False]
    print(f"The reference converged on {by_reference[True]} of {tried}.")
    print(f"{time.process_time() - started:.0f} s of CPU time")


if __name__ == "__main__":
    main()
