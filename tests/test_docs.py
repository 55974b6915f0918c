"""Every example in the README, the docs and the lessons runs, and every link leads somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import jupytext
import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LESSONS = sorted((ROOT / "reference" / "derivations").glob("[0-9]*.md"))


def examples(page):
    """The python and sh blocks. `.ci/run` runs those that set up the environment."""
    blocks = re.findall(
        r"^```(python|sh)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S
    )
    return [(language, code) for language, code in blocks if "-m venv" not in code]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    yield tmp_path
    plt.close("all")


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_examples(page):
    names = {}
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            subprocess.run(["bash", "-ec", code], check=True)
    for name, test in names.items():
        if name.startswith("test_"):
            test()


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.name)
def test_lesson(lesson, folder):
    (folder / "figures").mkdir()
    names = {}
    for cell in jupytext.read(lesson).cells:
        if cell.cell_type == "code":
            exec(compile(cell.source, lesson.name, "exec"), names)
    [figure] = (folder / "figures").iterdir()
    assert f"(figures/{figure.name})" in lesson.read_text(encoding="utf-8")


def test_links():
    for page in PAGES + LESSONS:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
