"""Hypothesis strategies for the model's inputs. They shrink to few classes and round numbers."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Literal

import numpy as np
from hypothesis import strategies as st
from mrlr_reference.dual import norms, remainder

from mrlr_cvx.messages import suggestion
from mrlr_cvx.verify.cases import MStepCase, ProxCase, SolveCase
from mrlr_cvx.verify.generation import (
    EXTRAS,
    RESPONSES,
    Response,
    data,
    fusing_strength,
    inseparable,
    null_gradient,
    with_extras,
    with_forced_ties,
    with_suppressor,
)
from mrlr_cvx.verify.sampling import sample

Kind = Literal["disjoint", "tree", "crossing"]
KINDS: tuple[Kind, ...] = ("disjoint", "tree", "crossing")
WEIGHTS = ("set_weights", "feature_weights", "sample_weight")

_weight = st.sampled_from([1.0, 2.0, 0.5, 3.0, 0.25])
_seed = st.integers(0, 2**16)


def require_known(what: str, given: Collection[str], known: Collection[str]) -> None:
    for wrong in sorted(({given} if isinstance(given, str) else set(given)) - set(known)):
        raise ValueError(f"There is no {what} {wrong!r}. {suggestion(wrong, known)}")


def _weights(count: int, values: st.SearchStrategy[float]) -> st.SearchStrategy[Any]:
    if count > 40:  # Too many to draw one by one.
        pool = st.lists(values, min_size=7, max_size=7)
        return st.none() | pool.map(lambda weights: np.resize(weights, count))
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
    require_known("kind of sets", kinds, KINDS)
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
    draw: st.DrawFn,
    kinds: Collection[Kind] = KINDS,
    *,
    weights: bool = True,
    rows: bool = False,
    forced_ties: bool = False,
    fused: bool | None = None,
) -> ProxCase:
    """Arguments of `prox`, with zero penalties and points exactly on a threshold among them.

    With `rows`, eta is sometimes a matrix. With `forced_ties`, set weights may be inf, and may
    differ by row. `fused` says whether λ is chosen so that the result is not zero, and is fused in
    a proper set; by default, a third of the time.
    """
    fused = draw(st.sampled_from([False, True, False])) if fused is None else fused
    n_classes = draw(st.integers(4 if fused else 2, 8))
    sets = draw(class_sets(n_classes - fused, kinds))
    w = draw(_weights(len(sets), _weight | st.just(0.0))) if weights else None
    if draw(st.booleans()):
        eta = np.round(np.random.default_rng(draw(_seed)).normal(0.0, 3.0, n_classes), 2)
    else:
        entries = st.integers(-6, 6).map(float)
        eta = np.array(draw(st.lists(entries, min_size=n_classes, max_size=n_classes)))
    penalty = st.sampled_from([1.0, 0.5, 2.0, 0.1, 0.0, 0.25, 4.0])
    gamma, lam = draw(penalty), draw(penalty)

    effective = np.ones(len(sets)) if w is None else w
    thresholds = [None, "removed", None, "lam", None, "gamma", "origin"]
    threshold = None if fused else draw(st.sampled_from(thresholds))
    if fused:
        eta[-1] += 2.0  # Hypothesis favours zeros, which would leave no active row.
        lam, length = fusing_strength(eta[None], sets, 0.25 * 2.0 ** np.arange(7), effective)
        gamma = min(gamma, float(f"{length / 2:.1g}"))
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
    if forced_ties and draw(st.booleans()):
        w = with_forced_ties(effective, eta.shape[:-1], np.random.default_rng(draw(_seed)))
        lam *= draw(st.integers(0, 1))  # At λ = 0, a careless product is 0 · inf.
    return ProxCase(eta, sets, gamma, lam, w)


@st.composite
def solve_cases(
    draw: st.DrawFn,
    kinds: Collection[Kind] = KINDS,
    *,
    weights: Collection[str] = WEIGHTS,
    extras: Collection[str] = (),
    response: Response = "classes",
    zero_gamma: bool = True,
    min_class_size: int = 1,
    fused: bool | None = None,
    wide: int | None = None,
) -> SolveCase:
    """Arguments of `solve` that have a minimiser, with p > n and zero penalties among them.

    The columns of X are correlated, off centre and of unequal scale. y holds "classes", or is an
    n × K matrix of "real", "counts" or "binary" values. `weights` and `extras` name the keyword
    arguments that may be drawn: see `WEIGHTS` and `EXTRAS`. `fused` says whether γ and λ are chosen
    so that an active row is fused in a proper set; by default, half the time. `wide` is a number of
    features, such as 200, for a case with dozens of active rows.
    """
    require_known("weights", weights, WEIGHTS)
    require_known("extra", extras, EXTRAS)
    require_known("response", response, RESPONSES)
    if min_class_size < 1:
        raise ValueError(f"The least class size must be at least 1, not {min_class_size}.")
    fused = draw(st.booleans()) if fused is None else fused
    n_classes = draw(st.integers(4, 5) if wide else st.integers(4 if fused else 2, 6))
    n_features = wide or draw(st.integers(1, 12))
    n_rows = n_classes * min_class_size + (75 if wide else draw(st.integers(1, 24)))
    # With a class outside every set, no λ is large enough to remove a row.
    sets = draw(class_sets(n_classes - fused, kinds))
    rng = np.random.default_rng(draw(_seed))
    X, y = data(rng, (n_rows, n_features, n_classes), response, min_class_size)
    if wide:
        X = with_suppressor(X, y, rng)

    G = null_gradient(X, y)
    scale = max(0.05, norms(G).max())
    shares = [0.3, 0.1, 0.5, 0.03] + ([] if fused else [1.2] + [0.0] * zero_gamma)
    share = draw(st.sampled_from([0.03, 0.05] if wide else shares))
    set_weights = draw(_weights(len(sets), _weight)) if "set_weights" in weights else None
    if wide:  # Its active rows are many and short, so a small λ fuses some.
        lam = scale * (0.02 if fused else 0.0)
    elif fused:
        lam, scale = fusing_strength(G, sets, scale * 0.05 * 2.0 ** np.arange(7), set_weights)
    else:
        lam = scale * draw(st.sampled_from([0.1, 0.3, 0.03, 0.0, 1.0]))
    if share == 0:
        X, y = inseparable(X[:, :2], y)
    counts = {"feature_weights": X.shape[1], "sample_weight": len(y)}
    drawn = {name: draw(_weights(counts[name], _weight)) for name in counts if name in weights}
    gamma, lam = float(f"{share * scale:.2g}"), float(f"{lam:.2g}")
    case = SolveCase(X, y, sets, gamma, lam, set_weights, **drawn)
    return with_extras(
        case, [name for name in EXTRAS if name in extras and draw(st.booleans())], rng
    )


def half_fused(cases: Callable[..., Any], n_cases: int) -> list[tuple[Any, int]]:
    """Two searches, so that the share of fused cases does not depend on hypothesis's luck."""
    searches = [(cases(fused=False), n_cases - n_cases // 2), (cases(fused=True), n_cases // 2)]
    return searches if n_cases > 1 else [(cases(fused=False), n_cases)]


def wide_cases(
    count: int, seed: int, kinds: Collection[Kind], **options: Any
) -> Iterator[SolveCase]:
    """So many wide cases, the widest first. The options are those of `solve_cases`."""
    for index in range(count):
        cases = solve_cases(kinds, wide=(200, 80, 140)[index % 3], fused=index % 4 < 3, **options)
        yield from sample(cases, 1, 1000 * seed + index)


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
