import numpy as np
import pandas as pd
import pytest

from mrlr_cvx import Hierarchy


def table(*rows):
    return pd.DataFrame(rows, columns=["lineage", "subset", "type"][-len(rows[0]) :])


def test_sets_may_hold_sets_and_print_as_a_tree():
    hierarchy = Hierarchy({"Lymphoid": ["T", "B"], "T": ["CD4", "CD8"]}, classes=["Mono"])
    assert hierarchy.sets == {"Lymphoid": ("CD4", "CD8", "B"), "T": ("CD4", "CD8")}
    assert hierarchy.index_sets(["B", "CD4", "CD8"]) == {"Lymphoid": [1, 2, 0], "T": [1, 2]}
    assert str(hierarchy).splitlines() == [
        "all", "├── Lymphoid", "│   ├── T", "│   │   ├── CD4", "│   │   └── CD8", "│   └── B",
        "└── Mono",
    ]  # fmt: skip


def test_crossing_sets_print_a_class_under_each():
    assert str(Hierarchy({"left": ["a", "shared"], "right": ["shared", "b"]})).count("shared") == 2


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        ({"A": ["B", "x"], "B": ["A"]}, "contain each other"),
        ({"T": "CD4"}, "must be a non-empty list"),
        ({"T": []}, "must be a non-empty list"),
        ({"T": ["CD4", "cd_8"]}, "Did you mean 'CD8'"),
        ("T", "dict of named sets"),
    ],
)
def test_bad_sets(sets, message):
    with pytest.raises(ValueError, match=message):
        Hierarchy(sets).index_sets(["CD4", "CD8", "B"])


def test_a_table_counts_a_repeated_set_once():
    hierarchy = Hierarchy.from_table(
        table(("Lymphoid", "T", "CD4"), ("Lymphoid", "T", "CD8"), ("Myeloid", "Mono", "Mono"))
    )
    assert hierarchy.sets == {"Lymphoid": ("CD4", "CD8"), "Myeloid": ("Mono",), "T": ("CD4", "CD8")}
    assert hierarchy.weights == {"Lymphoid": 1, "Myeloid": 1, "T": 0}


def test_columns_may_cross():
    rows = table(("sci", "tech", "crypt"), ("sci", "life", "med"), ("comp", "tech", "mac"))
    sets = Hierarchy.from_table(rows).sets
    assert (sets["sci"], sets["tech"]) == (("crypt", "med"), ("crypt", "mac"))


@pytest.mark.parametrize("dtype", [object, "category", "string"])
def test_a_coarse_label_is_no_sibling_of_its_subtypes(dtype):
    rows = table(
        ("T", "T"), ("T", "CD4 T"), ("T", "CD8 T"), ("B", "B"), ("T", None), ("Eryth", None),
        (None, None),
    ).astype(dtype)  # fmt: skip
    hierarchy, labels = Hierarchy.from_table(rows), Hierarchy.finest_labels(rows)
    assert hierarchy.classes == ("B", "CD4 T", "CD8 T", "Eryth")
    assert hierarchy.sets == {"T": ("CD4 T", "CD8 T")}
    assert labels.fillna("?").tolist() == ["T", "CD4 T", "CD8 T", "B", "T", "Eryth", "?"]


def test_a_class_may_share_its_sets_name():
    rows = table(("NK", "NK"), ("NK", "NK bright"), ("NK", np.nan))
    assert Hierarchy.from_table(rows).sets == {"NK (subset)": ("NK", "NK bright")}
    assert Hierarchy.finest_labels(rows).tolist() == ["NK", "NK bright", "NK (subset)"]
    rows.loc[3] = ("NK", "NK cycling")
    assert "NK" not in Hierarchy.from_table(rows).classes
    assert "NK" in Hierarchy.from_table(rows, classes=["NK"]).classes


def test_bad_tables():
    rows = table(("T", "CD4"), ("T", "CD8"))
    with pytest.raises(ValueError, match="Order the columns coarse to fine"):
        Hierarchy.from_table(rows, ["type", "subset"])
    with pytest.raises(ValueError, match="Did you mean 'subset'"):
        Hierarchy.from_table(rows, ["Subset", "type"])


def test_numbers_never_name_a_set():
    assert Hierarchy({0: [0, 1], 1: [2, 3]}).sets == {0: (0, 1), 1: (2, 3)}
    hierarchy = Hierarchy.from_table(table(*((k // 3, k) for k in range(6))))
    assert hierarchy.sets == {"subset 0": (0, 1, 2), "subset 1": (3, 4, 5)}
