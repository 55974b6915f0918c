"""The multiresolution study's results, beside the published ones."""

from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd

from mrlr_cvx.files import atomically, write_text
from mrlr_cvx.studies.runner import markdown

# The report's files, and how each starts.
REPORT = {
    "results.csv": rb"sets,model,p,replicate,",
    "summary.csv": rb"measure,method,sets,",
    "tables.md": rb"\d+ of \d+ cells agree",
    "hellinger.png": rb".PNG.*Matplotlib",
}
_KEYS = ["measure", "method", "sets", "p", "model"]
_MEASURES = ["hellinger", "kl", "error", "tpr", "tnr", "size", "exact", "partial", "seconds"]
_CLAIMS = {"fsr": "False split rate", "power": "Power: the share of true splits that are found"}
_TITLES = {
    "exact": "Exact recovery",
    "partial": "Partial recovery",
    "tpr": "True positive rate",
    "tnr": "True negative rate",
    "size": "Model size",
}
_PUBLISHED_REPLICATES, _ACTIVE_ROWS = 100, 18


def _published() -> pd.DataFrame:
    with (files("mrlr_cvx.studies") / "published.csv").open() as stream:
        wide = pd.read_csv(stream, comment="#")
    return wide.melt(_KEYS[:-1], var_name="model", value_name="published").astype({"model": int})


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """Means and standard errors, and where one was published, the difference in standard errors."""
    measures = results.columns.intersection([*_MEASURES, *_CLAIMS])
    long = results.melt(_KEYS[1:], measures, "measure").dropna()
    table = long.groupby(_KEYS)["value"].agg(["mean", "std", "count"]).reset_index()
    table["se"] = table["std"] / np.sqrt(table["count"])
    table = table.merge(_published(), how="left", on=_KEYS)
    # No spread was published, so ours stands in. If ours is zero, that of a binomial share does.
    share = table["published"].clip(upper=0.9995)
    spread = table["std"].where(table["std"] > 0, np.sqrt(share * (1 - share) / _ACTIVE_ROWS))
    error = spread * np.sqrt(1 / table["count"] + 1 / _PUBLISHED_REPLICATES)
    return table.assign(z=(table["mean"] - table["published"]) / error).drop(columns="std")


def _by_model(rows: pd.DataFrame, text: list[str], index: list[str]) -> str:
    wide = rows.assign(text=text).pivot(index=index, columns="model", values="text")
    return markdown(wide.add_prefix("Model ").fillna("").reset_index())


def _tables(summary: pd.DataFrame) -> str:
    compared = summary.dropna(subset="z")
    parts = [
        f"{(compared['z'].abs() <= 3).sum()} of {len(compared)} cells agree within three standard "
        "errors of the difference. Each cell is our mean ± its standard error, with the published "
        "mean in brackets. Those that disagree are in bold."
    ]
    for measure, title in _TITLES.items():
        if len(rows := compared[compared["measure"] == measure]):
            digits = 0 if measure == "size" else 3
            text = [
                f"{'**' * (abs(row.z) > 3)}{row.mean:.{digits}f} ± {row.se:.{digits}f} "
                f"({row.published:g}){'**' * (abs(row.z) > 3)}"
                for row in rows.itertuples()
            ]
            parts += [f"### {title}", _by_model(rows, text, ["method", "p"])]
    for measure, title in _CLAIMS.items():
        if len(rows := summary[summary["measure"] == measure]):
            text = [f"{row.mean:.3f} ± {row.se:.3f}" for row in rows.itertuples()]
            parts += [f"### {title}", _by_model(rows, text, ["method", "sets", "p"])]
    ours = summary[(summary["measure"] == "seconds") & (summary["method"] == "mrMLR")]
    theirs = _published().query("measure.str.startswith('minutes')")
    minutes = theirs.groupby(_KEYS[2:])["published"].agg(lambda v: ", ".join(f"{m:g}" for m in v))
    if len(rows := ours.drop(columns="published").merge(minutes.reset_index(), on=_KEYS[2:])):
        text = [f"{row.mean:.1f} s ({row.published} min)" for row in rows.itertuples()]
        parts += [
            "### Time to tune on the 100 × 10 grid",
            "Our seconds on one core. The published minutes, in brackets, are from other hardware, "
            "at the authors' tolerances 1e-9, 1e-7 and 1e-5 (1e-9 alone for nested sets).",
            _by_model(rows, text, ["sets", "p"]),
        ]
    return "\n\n".join(parts) + "\n"


def plot_hellinger(summary: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    rows = summary[summary["measure"] == "hellinger"]
    designs, sizes, methods = (sorted(set(rows[key])) for key in ("sets", "p", "method"))
    figure = Figure((1.8 + 3.2 * len(sizes), 3.0 * len(designs)), layout="constrained")
    panels = figure.subplots(len(designs), len(sizes), sharey=True, squeeze=False)
    legend = {}
    for (design, p, method), line in rows.groupby(["sets", "p", "method"]):
        ax = panels[designs.index(design), sizes.index(p)]
        colour = "k" if method == "mrMLR" else f"C{methods.index(method)}"
        legend[method] = ax.errorbar(
            line["model"], line["mean"], line["se"], color=colour, marker="."
        )
        ax.set(title=f"{design} sets, p = {p}", xlabel="Model", xticks=line["model"])
    figure.supylabel("Hellinger distance")
    figure.legend(legend.values(), legend, loc="outside right upper", frameon=False)
    with atomically(path) as temporary:
        figure.savefig(temporary, dpi=110)


def write_report(results: pd.DataFrame, folder: Path) -> None:
    summary = summarise(results)
    write_text(folder / "results.csv", results.to_csv(index=False))
    write_text(folder / "summary.csv", summary.to_csv(index=False, float_format="%.5g"))
    write_text(folder / "tables.md", _tables(summary))
    plot_hellinger(summary, folder / "hellinger.png")
