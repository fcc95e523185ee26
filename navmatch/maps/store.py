"""A library's features on disk. Anything here may be missing, damaged or read-only: it is then worked out again."""

import hashlib
import io
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from navmatch.core.errors import OutputError
from navmatch.core.types import Array
from navmatch.io.output import replacing
from navmatch.maps.damage import Damage
from navmatch.maps.manifest import CACHE, Manifest

LAYOUT = b"2"  # changes whenever the same name would stand for other features
SAMPLE_BYTES = 4096
DIGEST_BYTES = 32


class Store:
    """Its folder is named after the tiles' content, so that features of other tiles are never read.

    An entry is a `.npy` file, followed by a digest of that and of its own name: a file in the wrong place is damaged.
    """

    def __init__(self, library: Path, manifest: Manifest, damage: Damage) -> None:
        digest = hashlib.sha256(LAYOUT + manifest.tiles_digest.encode())
        for tile in manifest.tiles:
            if tile.digest is None:  # format 1. Times would not do, since a copy to the aircraft changes them
                with suppress(OSError), tile.path.open("rb") as file:
                    digest.update(b"%d" % tile.path.stat().st_size + file.read(SAMPLE_BYTES))
        self.folder = library / CACHE / digest.hexdigest()[:16]
        self._damage = damage

    def get(self, name: str, make: Callable[[], Array]) -> Array:
        path = self.folder / f"{name}.npy"
        if (content := self._content(path)) is not None:
            return np.load(io.BytesIO(content), allow_pickle=False)
        features = make()
        if not self._damage.lines:  # else they may have a hole, which would outlast the tile's mending
            self._write(path, features)
        return features

    def entries(self) -> list[Path]:
        return sorted(self.folder.rglob("[!.]*.npy"))

    def is_whole(self, path: Path) -> bool:
        return self._content(path) is not None

    def _content(self, path: Path) -> bytes | None:
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        content = stored[:-DIGEST_BYTES]
        return content if stored[-DIGEST_BYTES:] == self._digest(path, content) else None

    def _write(self, path: Path, features: Array) -> None:
        buffer = io.BytesIO()
        np.save(buffer, features, allow_pickle=False)
        content = buffer.getvalue()
        with suppress(OSError, OutputError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as partial:
                partial.write_bytes(content + self._digest(path, content))

    def _digest(self, path: Path, content: bytes) -> bytes:
        digest = hashlib.sha256(path.relative_to(self.folder.parent).as_posix().encode())
        digest.update(content)
        return digest.digest()
