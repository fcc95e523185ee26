"""Listing a folder that may hold a hundred thousand tiles."""

import os
from collections.abc import Iterator
from pathlib import Path

from navmatch.maps.manifest import TILES, is_library


def files_in(folder: Path) -> Iterator[str]:
    """All but hidden files and libraries, as absolute names with `/`. Making a Path of each would triple the time."""
    for parent, folders, names in os.walk(os.path.abspath(folder)):  # noqa: PTH100 (links stay as they are named)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if TILES in folders and is_library(Path(parent)):
            folders.clear()
            continue
        start = parent.replace(os.sep, "/")
        yield from (f"{start}/{name}" for name in sorted(names) if not name.startswith("."))
