"""What a user should be told of a finished search."""

from collections.abc import Iterator

from mrlr_cvx.messages import option
from mrlr_cvx.mixture.counts import preferred_count
from mrlr_cvx.mixture.search import MOST_TRIED, MixtureSearch, Plan


def doubts(search: MixtureSearch, plan: Plan) -> Iterator[str]:
    state, preferred = search.em.state, preferred_count(search.evidence)
    finest, counts = state.level(-1), option("--components", "n_components=")
    if preferred < (fitted := len(finest.intercept)):
        twins = " Some differ only in variance." if finest.has_twins else ""
        yield (
            f"The data prefer fewer components: {preferred}, and not {fitted}.{twins} The others "
            f"are no evidence of different effects. Leave out {counts} to have the counts chosen."
        )
    if plan.n_components is None and preferred == MOST_TRIED:
        yield f"No more than {MOST_TRIED} components were tried. Give larger ranges in {counts}."
    if search.collapsed:
        advice = "use fewer components" if fitted > 1 else "leave fewer variables unpenalised"
        if fitted > 1 or search.em.penalty.variables.unpenalised.any():
            yield (
                "In every fit, some component has hardly more rows than coefficients, so it fits "
                f"them by chance: see its proportion, and {advice}."
            )
