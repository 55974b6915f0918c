"""Writing a file so that an interrupted run leaves either all of it or none."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


def check_destination(path: PathLike, *inputs: PathLike) -> Path:
    """Refuse, before any work is done, a path that cannot be written or that is an input."""
    path = Path(path)
    if not path.parent.is_dir():
        raise ValueError(f"Cannot write {path}: there is no folder {path.parent}. Create it first.")
    if path.is_dir():
        raise ValueError(f"Cannot write {path}: it is a folder. Give a file name.")
    if path.exists() and any(Path(source).exists() and path.samefile(source) for source in inputs):
        raise ValueError(f"{path} is an input. Give another name for the output.")
    return path


@contextmanager
def atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, and move it to `path` if the block succeeds."""
    path = check_destination(path)
    with tempfile.TemporaryDirectory(prefix=".mrlr-cvx-", dir=path.parent) as folder:
        yield (temporary := Path(folder) / path.name)
        temporary.replace(path)


def write_text(path: PathLike, text: str) -> None:
    with atomically(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
