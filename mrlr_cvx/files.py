"""Writing files: nothing of the user's is replaced, and an interrupted run leaves all or none."""

import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mrlr_cvx.messages import option

PathLike = str | os.PathLike[str]
Recogniser = Callable[[Path], bool]


def begins_with(pattern: bytes) -> Recogniser:
    """Recognise a kind of file by a regular expression for its first bytes."""

    def recognises(path: Path) -> bool:
        with path.open("rb") as stream:
            return re.match(pattern, stream.read(1024), re.DOTALL) is not None

    return recognises


def check_destination(
    path: PathLike, is_ours: Recogniser, inputs: Iterable[PathLike] = (), force: bool = False
) -> Path:
    """Refuse, before any work is done, a path that cannot or must not be written.

    A file is replaced only if it is empty, if `is_ours` takes it for an earlier output of the same
    kind, or by `force`. An input, or a file inside an input that is a folder, never is.
    """
    path = Path(path)
    target = path.resolve()
    if not target.parent.is_dir():
        raise ValueError(f"Cannot write {path}: there is no folder {path.parent}. Create it first.")
    for source in filter(Path.exists, map(Path, inputs)):
        if any(place.exists() and place.samefile(source) for place in (target, *target.parents)):
            raise ValueError(f"{path} is an input, or a part of one. Give the output another name.")
    if target.exists():
        if not target.is_file():
            raise ValueError(f"Cannot write {path}: it is a folder or a device. Give a file name.")
        if not os.access(target, os.W_OK):
            raise ValueError(f"Cannot write {path}: it is read-only. Give the output another name.")
        if not (force or target.stat().st_size == 0 or _recognises(is_ours, target)):
            raise ValueError(
                f"{path} exists, and is not an earlier output of this kind. Give the output "
                f"another name, or replace the file with {option('--force', 'force=True')}."
            )
    try:
        with _scratch_beside(target) as trial:
            trial.touch()
    except OSError as error:
        raise ValueError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
    return path


def _recognises(is_ours: Recogniser, path: Path) -> bool:
    try:
        return is_ours(path)
    except ValueError, OSError:  # What our reader cannot read, we did not write.
        return False


@contextmanager
def _scratch_beside(path: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=".mrlr-cvx-", dir=path.parent) as folder:
        yield Path(folder) / path.name


@contextmanager
def atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, and move it to `path` if the block succeeds. A link is followed."""
    target = Path(path).resolve()
    with _scratch_beside(target.with_name(Path(path).name)) as temporary:
        yield temporary
        temporary.replace(target)


def write_text(path: PathLike, text: str) -> None:
    """As UTF-8, with the text's own line ends on every platform."""
    with atomically(path) as temporary:
        temporary.write_bytes(text.encode())
