"""Writing files whole or not at all, and never over an input."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from navmatch.core.errors import OutputError

PICTURES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")


def check_writable(path: Path, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse an output before any work is spent on it."""
    if path.is_dir():
        raise OutputError(f"{path}: cannot be written: it is a folder")
    if not path.parent.is_dir():
        raise OutputError(f"{path}: cannot be written: the folder {path.parent} does not exist")
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise OutputError(f"{path}: cannot be written: permission denied")
    if path.exists() and not path.is_file():
        raise OutputError(f"{path}: cannot be written: it is not a regular file")
    for source in filter(None, inputs) if path.exists() else ():
        if source.exists() and path.samefile(source):
            raise OutputError(f"{path}: is also an input; choose another name for the output")
        if source.is_dir() and path.suffix.lower() in PICTURES and path.resolve().is_relative_to(source.resolve()):
            raise OutputError(f"{path}: is a picture in the input folder {source}; choose another name for the output")


def check_picture(path: Path, inputs: Iterable[Path | None] = ()) -> None:
    if path.suffix.lower() not in PICTURES:
        raise OutputError(f"{path}: a picture's name must end in .png, .jpg, .pdf or .svg")
    check_writable(path, inputs)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name beside `path`, which takes its place once the block succeeds."""
    check_writable(path)
    target = path.resolve()
    partial = target.with_name(f".partial-{os.urandom(4).hex()}{path.suffix}")
    try:
        yield partial
        partial.replace(target)
    except OSError as error:
        raise OutputError(f"{path}: cannot be written: {describe(error)}") from error
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"{path}: the folder cannot be made: {describe(error)}") from error


def describe(error: OSError) -> str:
    return (error.strerror or str(error)).lower()
