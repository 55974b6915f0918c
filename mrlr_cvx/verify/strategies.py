"""Hypothesis strategies for the model's inputs. They shrink to few classes and round numbers."""

from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np
from hypothesis import strategies as st
from mrlr_reference.dual import remainder

from mrlr_cvx.engine.arrays import Floats
from mrlr_cvx.messages import suggestion
from mrlr_cvx.verify.cases import MStepCase, ProxCase, SolveCase

Kind = Literal["disjoint", "tree", "crossing"]
KINDS: tuple[Kind, ...] = ("disjoint", "tree", "crossing")
WEIGHTS = ("set_weights", "feature_weights", "sample_weight")

_weight = st.sampled_from([1.0, 2.0, 0.5, 3.0, 0.25])
_seed = st.integers(0, 2**16)


def _weights(count: int, values: st.SearchStrategy[float]) -> st.SearchStrategy[Floats | None]:
    return st.none() | st.lists(values, min_size=count, max_size=count).map(np.array)


@st.composite
def _runs(draw: st.DrawFn, classes: Sequence[int], least: int) -> list[list[int]]:
    """Disjoint runs of the classes. Some may be left out, and a few runs have one class."""
    runs: list[list[int]] = []
    rest = list(classes)
    while len(rest) >= 2 and (len(runs) < least or draw(st.integers(0, 3)) > 0):
        size = min(len(rest), draw(st.sampled_from([2, 3, 4, 2, 3, 6, 1])))
        runs.append(sorted(rest[:size]))
        rest = rest[size:]
    return runs


@st.composite
def class_sets(draw: st.DrawFn, n_classes: int, kinds: Collection[Kind] = KINDS) -> list[list[int]]:
    """Sets of one of these kinds, in any order. With two classes they are always disjoint."""
    for wrong in set(np.atleast_1d(kinds if isinstance(kinds, str) else [*kinds]).tolist()) - set(
        KINDS
    ):
        raise ValueError(f"There is no kind of sets {wrong!r}. {suggestion(wrong, KINDS)}")
    if not kinds:
        raise ValueError(f"kinds is empty. Name some of {KINDS}.")
    kind = draw(st.sampled_from([kind for kind in KINDS if kind in kinds]))
    classes = draw(st.permutations(range(n_classes)))
    if kind == "disjoint" or n_classes < 3:
        return draw(_runs(classes, 1))
    size = draw(st.integers(3, n_classes))
    if kind == "tree":
        inner = draw(_runs(classes[:size], 1))
        deeper = [run[:2] for run in inner if len(run) > 2 and draw(st.booleans())]
        sets = [sorted(classes[:size]), *inner, *deeper, *draw(_runs(classes[size:], 0))]
    else:
        start = draw(st.integers(1, size - 2))
        stop = draw(st.integers(start + 1, size - 1))
        any_set = st.sets(st.sampled_from(classes), min_size=2).map(sorted)
        sets = [sorted(classes[:stop]), sorted(classes[start:size])]
        sets += draw(st.lists(any_set, max_size=2))
    return draw(st.permutations(sets))


@st.composite
def prox_cases(
    draw: st.DrawFn, kinds: Collection[Kind] = KINDS, *, weights: bool = True, rows: bool = False
) -> ProxCase:
    """Arguments of `prox`, with zero penalties and points exactly on a threshold among them.

    With `rows`, eta is sometimes a matrix.
    """
    n_classes = draw(st.integers(2, 8))
    sets = draw(class_sets(n_classes, kinds))
    w = draw(_weights(len(sets), _weight | st.just(0.0))) if weights else None
    if draw(st.booleans()):
        eta = np.round(np.random.default_rng(draw(_seed)).normal(0.0, 3.0, n_classes), 2)
    else:
        entries = st.integers(-6, 6).map(float)
        eta = np.array(draw(st.lists(entries, min_size=n_classes, max_size=n_classes)))
    penalty = st.sampled_from([1.0, 0.5, 2.0, 0.1, 0.0, 0.25, 4.0])
    gamma, lam = draw(penalty), draw(penalty)

    effective = np.ones(len(sets)) if w is None else w
    threshold = draw(st.sampled_from([None, "removed", None, "lam", None, "gamma", "origin"]))
    if threshold == "origin":  # Where a careless ratio is 0 / 0.
        eta, gamma = np.zeros(n_classes), 0.0
    if threshold == "lam" and effective[0] > 0:
        lam = float(np.linalg.norm(eta[sets[0]] - eta[sets[0]].mean()) / effective[0])
    if threshold == "removed":
        gamma = float(np.ceil(np.linalg.norm(eta)))
    if threshold == "gamma":
        gamma = float(np.linalg.norm(remainder(eta[None], sets, effective, np.array([lam]))))
    if rows and draw(st.booleans()):
        eta = np.array([eta, eta[::-1] / 2, 3 * np.roll(eta, 1)])
    return ProxCase(eta, sets, gamma, lam, w)


@st.composite
def solve_cases(
    draw: st.DrawFn,
    kinds: Collection[Kind] = KINDS,
    *,
    weights: Collection[str] = WEIGHTS,
    zero_gamma: bool = True,
) -> SolveCase:
    """Arguments of `solve` that have a minimiser, with p > n and zero penalties among them.

    The columns of X are correlated, off centre and of unequal scale. `weights` names the keyword
    arguments that may be drawn.
    """
    n_classes, n_features = draw(st.integers(2, 6)), draw(st.integers(1, 12))
    n_rows = n_classes + draw(st.integers(1, 24))
    sets = draw(class_sets(n_classes, kinds))
    rng = np.random.default_rng(draw(_seed))
    signal = rng.normal(size=(n_rows, n_features)) + 0.7 * rng.normal(size=(n_rows, 1))
    X = np.round(signal * rng.choice([0.5, 1.0, 2.0], n_features) + rng.normal(size=n_features), 1)
    z = signal @ rng.normal(size=(n_features, n_classes)) + rng.gumbel(size=(n_rows, n_classes))
    y = np.concatenate([np.arange(n_classes), z.argmax(axis=1)[n_classes:]])

    Y = np.eye(n_classes)[y]
    scale = max(0.05, np.linalg.norm(X.T @ (Y - Y.mean(axis=0)), axis=1).max() / n_rows)
    shares = [0.3, 0.1, 0.5, 0.03, 1.2]
    gamma = scale * draw(st.sampled_from(shares + [0.0] * zero_gamma))
    lam = scale * draw(st.sampled_from([0.1, 0.3, 0.03, 0.0, 1.0]))
    if gamma == 0:
        # Rows that span the others, repeated in every class, leave no direction that separates.
        X = X[:, :2]
        corners = np.vstack([np.zeros(X.shape[1]), np.eye(X.shape[1])])
        X = np.vstack([X, np.repeat(corners, n_classes, axis=0)])
        y = np.concatenate([y, np.tile(np.arange(n_classes), len(corners))])
    counts = dict(zip(WEIGHTS, (len(sets), X.shape[1], len(y)), strict=True))
    drawn = {name: draw(_weights(counts[name], _weight)) for name in WEIGHTS if name in weights}
    return SolveCase(X, y, sets, float(f"{gamma:.2g}"), float(f"{lam:.2g}"), **drawn)


@st.composite
def m_step_cases(draw: st.DrawFn, *, ties: bool = True) -> MStepCase:
    """Arguments of the mixture's `m_step`: one to three levels, and with `ties`, MDSP terms."""
    n_components = draw(st.sampled_from([(1, 2), (2,), (2, 3), (2, 4), (3,), (1, 2, 3)]))
    n_features = draw(st.integers(1, 10))
    n_rows = draw(st.integers(6, 24))
    rng = np.random.default_rng(draw(_seed))
    X = np.round(rng.normal(size=(n_rows, n_features)) + rng.normal(size=(n_rows, 1)) + 0.5, 1)
    y = np.round(X[:, 0] * rng.choice([2.0, -1.0], n_rows) + rng.normal(size=n_rows), 1)
    weights = np.round(rng.uniform(0.1, 2.0, (n_rows, sum(n_components))), 1)
    # MCP leaves large rows unpenalised, so some thresholds are zero.
    levels = [0.1, 0.3, 1.0] + [0.0] * (n_features < n_rows // 2)
    thresholds = rng.choice(levels, (n_features, len(n_components)))
    if not (ties and len(n_components) == 2 and draw(st.booleans())):
        return MStepCase(X, y, weights, n_components, thresholds)
    parents = rng.integers(n_components[0], size=n_components[1])
    tie_weights = rng.choice([0.0, 0.02, 0.1, 0.5], (n_features, n_components[1]))
    return MStepCase(X, y, weights, n_components, thresholds, parents, tie_weights)
