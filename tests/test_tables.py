import pandas as pd
import pytest

from mrlr_cvx.tables import as_numbers, read_table, split_numbers, write_table

CLEAN = "x,y,kind\n1.5,20,01\n-2.25,3,b c\n4,1e3,01\n"


def read(tmp_path, content):
    (path := tmp_path / "table.csv").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    table = read_table(path, ["kind"])
    return as_numbers(split_numbers(table.drop(columns="kind"))[0]).tolist(), table["kind"].tolist()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , "),
        "Results, March\n\n".replace(",", "") + CLEAN,
        "Results,,\n,,\n" + CLEAN.replace("\n", "\n,,\n\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", ",,\n"),
        '"x" "y" "kind"\n"r1" 1.5 20 "01"\n"r2" -2.25 3 "b_c"\n"r3" 4 1e3 "01"\n'.replace(
            " ", "\t"
        ).replace("_", " "),
        "id,x,y,kind\n7,1.5,20,01\n8,-2.25,3,b c\n9,4,1e3,01\nExported in March\n",
        "id,x,y,kind\n7,1.5,20,01\n8,-2.25,3,b c\n9,4,1e3,01\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    assert read(tmp_path, content) == ([[1.5, 20], [-2.25, 3], [4, 1000]], ["01", "b c", "01"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("", "empty"),
        ("x,y,kind\n", "no rows"),
        ("1.5,2,3\n4,5,6\n", "Add a header"),
        (CLEAN.replace("20", ""), "Row 1 has no value in the column 'y'"),
        (CLEAN.replace("20", "2O"), "Row 1 has '2O'"),
        (CLEAN.replace("20", '"1,234"'), "Row 1 has '1,234'"),
        (CLEAN + "1,2,3,4,5\n", "Expected 3 fields"),
    ],
)
def test_what_is_ambiguous_names_its_cause(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content)


def test_formulas_stay_text(tmp_path):
    write_table(
        pd.DataFrame({"+a": ["=1+1", "T"], "b": [-1.5, 2]}, ["@x", "y"]), tmp_path / "t.csv"
    )
    assert (tmp_path / "t.csv").read_text().splitlines() == [",'+a,b", "'@x,'=1+1,-1.5", "y,T,2"]


def test_a_table_from_r_with_spaces_and_a_total(tmp_path):
    rows = [f'"r{i}" {i} {i / 2} "b c"' for i in range(5)]
    content = "\n".join(['"x" "y" "kind"', *rows, '"Summe" 10 5 NA'])
    assert read(tmp_path, content) == ([[i, i / 2] for i in range(5)], ["b c"] * 5)


def test_ids_are_not_values_but_measurements_are():
    table = pd.DataFrame(
        {"x": 1, "patient_id": [3, 9, 4], "sample": [0.5, 1.5, 2.5], "BID": [1, 2, 3]}
    )
    assert split_numbers(table)[1].columns.tolist() == ["patient_id"]


def test_a_long_table_is_written_as_a_short_one_is(tmp_path, monkeypatch):
    numbers = [1.0, float("nan"), 1 / 3, -2e-9, float("inf"), 1234567.0, 0.5]
    table = pd.DataFrame({"p": numbers, "n": range(7), "label": list('a,="efg')}, list("ABCDEFG"))
    write_table(table, tmp_path / "whole.csv")
    monkeypatch.setattr("mrlr_cvx.tables.writing._VALUES_AT_ONCE", 6)
    write_table(table, tmp_path / "parts.csv")
    assert (tmp_path / "parts.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()
