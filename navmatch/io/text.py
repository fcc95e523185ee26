"""Whether a file can be read at all, and small text files."""

import json
from pathlib import Path
from typing import Any

from navmatch.core.errors import InputError
from navmatch.io.output import describe

MAX_BYTES = 256 << 20


def check_file(path: Path) -> None:
    """Name the plain reasons for which a file cannot be read."""
    try:
        with path.open("rb") as file:
            if not file.read(1):
                raise InputError(f"{path}: the file is empty")
    except OSError as error:
        raise InputError(f"{path}: {describe(error)}") from error
    except ValueError as error:
        raise InputError(f"{path!r}: not a file name") from error


def read_bytes(path: Path, max_bytes: int = MAX_BYTES) -> bytes:
    too_large = InputError(f"{path}: is larger than the limit of {max_bytes >> 20} MB for this kind of file")
    try:
        if path.is_file() and path.stat().st_size > max_bytes:
            raise too_large
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {describe(error)}") from error
    if len(content) > max_bytes:  # a pipe has no size to ask for
        raise too_large
    return content


def read_text(path: Path, max_bytes: int = MAX_BYTES, may_be_empty: bool = False) -> str:
    try:
        text = read_bytes(path, max_bytes).decode("utf-8-sig")
    except UnicodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    if not text.strip() and not may_be_empty:
        raise InputError(f"{path}: the file is empty")
    return text


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error


def read_yaml(path: Path) -> Any:
    import yaml

    try:
        return yaml.safe_load(read_text(path, 1 << 20))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())[:160]}") from error
