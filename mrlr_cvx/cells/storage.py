"""The model file: a .npz of plain arrays, one of which is JSON. Nothing in it is pickled."""

import json
import zipfile
import zlib
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from mrlr_cvx.cells.format1 import Format1Recipe
from mrlr_cvx.cells.model import CellModel
from mrlr_cvx.cells.moments import Moments
from mrlr_cvx.cells.novelty import Usual
from mrlr_cvx.cells.reader import Memory
from mrlr_cvx.cells.recipe import Recipe, Typical
from mrlr_cvx.evidence.claims import Evidence
from mrlr_cvx.files import PathLike, atomically, check_destination
from mrlr_cvx.hierarchy.sets import Hierarchy
from mrlr_cvx.models.tuned_fit import FIGURES, TunedFit

FORMAT, VERSION = "mrlr-cvx model", 2
_RECIPE: tuple[str, ...] = ("kind", "taken_as", "target_sum", "genes", "typical")
_FORMAT_1_RECIPE = ("kind", "target_sum", "whole_library", "genes")


def is_model(path: PathLike) -> bool:
    return bool(load(path))


def save(model: CellModel, path: PathLike, *, force: bool = False) -> None:
    """A file that is not a model is replaced only by `force`. A model keeps its file format."""
    check_destination(path, is_model, force=force)
    fit, recipe = model.fit, model.recipe
    version, stored = VERSION, _RECIPE
    profiles: dict[str, Any] = {"profiles": recipe.profiles}
    if isinstance(recipe, Format1Recipe):
        version, stored, profiles = 1, _FORMAT_1_RECIPE, {"shares": recipe.profiles[0]}
    gap = fit.figures["gap"]
    tests = {} if fit.evidence is None else vars(fit.evidence)
    arrays = {f"evidence_{name}": values for name, values in tests.items() if values is not None}
    if (memory := model.memory) is not None:
        arrays |= {f"moments_{f.name}": getattr(memory.moments, f.name) for f in fields(Moments)}
        arrays |= {"usual_distances": np.array(memory.usual), "detected": memory.detected}
    description = {
        "format": FORMAT,
        "version": version,
        "classes": fit.classes,
        "rare_classes": fit.rare_classes,
        "sets": [
            {"name": name, "classes": members, "weight": fit.hierarchy.weights[name]}
            for name, members in fit.hierarchy.sets.items()
        ],
        "levels": model.levels,
        "recipe": {name: getattr(recipe, name) for name in stored},
        "certificate": fit.figures | {"gap": gap if np.isfinite(gap) else None},
        "cv_results": fit.cv_results.to_dict("list"),
        "accuracy": model.accuracy,
        "counts": model.counts,
    } | ({"false_split_rate": fit.false_split_rate} if tests else {})
    with atomically(path) as temporary, temporary.open("wb") as stream:
        np.savez_compressed(
            stream,
            description=np.frombuffer(json.dumps(description).encode(), np.uint8),
            coef=fit.coef,
            intercept=fit.intercept,
            scale=fit.scale,
            means=model.means,
            selected=model.selected,
            confusion=model.confusion.to_numpy(),
            **profiles | arrays,
        )


def load(path: PathLike) -> CellModel:
    foreign = f"{path} is not a mrlr-cvx model. Give the file that `mrlr-cvx fit` wrote."
    with open(path, "rb") as stream:
        if stream.read(2) != b"PK":
            raise ValueError(foreign)
        stream.seek(0)
        try:
            with np.load(stream, allow_pickle=False) as file:
                found = json.loads(file["description"].tobytes()) if "description" in file else {}
                if (
                    isinstance(found, dict)
                    and found.get("format") == FORMAT
                    and found["version"] in (1, VERSION)
                ):
                    return _restore(found, dict(file))
        except (
            ValueError,
            LookupError,
            TypeError,
            OSError,
            EOFError,
            RuntimeError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise ValueError(
                f"{path} is damaged ({error}). Copy it again, or fit again."
            ) from error
    if not isinstance(found, dict) or found.get("format") != FORMAT:
        raise ValueError(foreign)
    raise ValueError(
        f"{path} has format version {found['version']}, and this release reads up to {VERSION}. "
        "Upgrade mrlr-cvx."
    )


def _restore(description: dict[str, Any], arrays: dict[str, Any]) -> CellModel:
    classes, is_format_1 = description["classes"], description["version"] == 1
    recipe: Recipe
    if is_format_1:
        arrays["profiles"] = arrays["shares"][None]
        recipe = Format1Recipe(
            **description["recipe"], taken_as="", typical=Typical(), profiles=arrays["profiles"]
        )
    else:
        typical = {"typical": Typical(*description["recipe"]["typical"])}
        recipe = Recipe(**description["recipe"] | typical, profiles=arrays["profiles"])
    K, p = len(classes), len(arrays["selected"])
    shapes = {"coef": (K, p), "intercept": (K,), "scale": (p,), "means": (p,), "confusion": (K, K)}
    shapes["profiles"] = (1 if is_format_1 else K, len(recipe.genes[0]))
    sets, rate = description["sets"], description.get("false_split_rate")
    tested = [name for name in arrays if name.startswith("evidence_")]
    shapes |= {name: (p, len(sets)) if "splits" in name else (p,) for name in tested}
    if not is_format_1:
        n_kept = len(arrays["moments_genes"])
        shapes |= {f"moments_{name}": (K, n_kept) for name in ("means", "variances")}
        shapes |= {"moments_factors": (len(arrays["moments_factors"]), n_kept)}
        shapes |= {"moments_sizes": (K,), "usual_distances": (2,), "detected": (K, p)}
    for name, shape in shapes.items():
        if arrays[name].shape != shape or not np.isfinite(arrays[name]).all():
            raise ValueError(f"{name} does not fit the rest")
    tests = {name.removeprefix("evidence_"): arrays[name] for name in tested}
    hierarchy = Hierarchy(
        {entry["name"]: entry["classes"] for entry in sets},
        weights={entry["name"]: entry["weight"] for entry in sets},
        classes=classes,
    )
    figures = {name: description["certificate"][name] for name in FIGURES}
    fit = TunedFit(
        hierarchy, classes, description["rare_classes"],
        [recipe.genes[0][j] for j in arrays["selected"]], arrays["coef"], arrays["intercept"],
        arrays["scale"], figures | {"gap": np.inf if figures["gap"] is None else figures["gap"]},
        pd.DataFrame(description["cv_results"]), None if rate is None else Evidence(**tests), rate,
    )  # fmt: skip
    return CellModel(
        fit, recipe, arrays["selected"], arrays["means"],
        None if is_format_1 else _memory(arrays, len(recipe.genes[0])), description["levels"],
        description["accuracy"], pd.DataFrame(arrays["confusion"], classes, classes),
        description["counts"],
    )  # fmt: skip


def _memory(arrays: dict[str, Any], n_genes: int) -> Memory:
    moments = Moments(**{field.name: arrays[f"moments_{field.name}"] for field in fields(Moments)})
    genes, selected = moments.genes, arrays["selected"]
    if not (
        np.isin(genes, range(n_genes)).all() and np.array_equal(genes[: len(selected)], selected)
    ):
        raise ValueError("moments_genes does not fit the rest")
    return Memory(moments, Usual(*arrays["usual_distances"].tolist()), arrays["detected"])
