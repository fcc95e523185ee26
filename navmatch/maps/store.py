"""A library's features on disk. Anything here may be missing, damaged or read-only: it is then worked out again."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from navmatch.core.errors import OutputError
from navmatch.core.types import Array
from navmatch.io.output import replacing
from navmatch.maps.manifest import CACHE, MANIFEST

LAYOUT = b"1"  # changes whenever the same name would stand for other features
SAMPLE_BYTES = 4096


class Store:
    """Its folder is named after the tiles' content, so that features of other tiles are never read."""

    def __init__(self, library: Path, tiles: Sequence[Path]) -> None:
        digest = hashlib.sha256(LAYOUT + (library / MANIFEST).read_bytes())
        for tile in tiles:  # not by their times, which a copy to the aircraft changes
            with tile.open("rb") as file:
                digest.update(b"%d" % tile.stat().st_size + file.read(SAMPLE_BYTES))
        self.folder = library / CACHE / digest.hexdigest()[:16]

    def get(self, name: str, make: Callable[[], Array]) -> Array:
        path = self.folder / f"{name}.npy"
        with suppress(OSError, ValueError, EOFError):
            return np.load(path, allow_pickle=False)
        features = make()
        with suppress(OSError, OutputError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as partial:
                np.save(partial, features, allow_pickle=False)
        return features
