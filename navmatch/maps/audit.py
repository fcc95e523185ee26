"""Reading all of a map on the ground, so that no damage is first met in the air."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from navmatch.core.clock import Clock
from navmatch.core.errors import InputError
from navmatch.maps.cache import Cache
from navmatch.maps.damage import MEND, Damage, check_digest
from navmatch.maps.manifest import UNFINISHED, is_library, read_manifest
from navmatch.maps.pieces import boxes_touched
from navmatch.maps.raster import RasterSheet
from navmatch.maps.sheet import Part
from navmatch.maps.sources import Sources
from navmatch.maps.store import Store


class Audit:
    """Run each of `checks`; `faults` then has a line for each damaged file.

    A library is held against its digests. Where there are none, the pixels are decoded.
    """

    def __init__(self, path: Path) -> None:
        self._damage = Damage(quiet=True)
        self._sources = Sources(Cache(0), self._damage)
        self.has_digests = False
        self._checks: list[Callable[[], object]] = []
        if is_library(path):
            self._add_library(path)
        else:
            self._add_parts(self._sources.parts(path))

    @property
    def checks(self) -> list[Callable[[], None]]:
        return [partial(self._noting, check) for check in self._checks]

    @property
    def faults(self) -> tuple[str, ...]:
        return self._damage.lines

    def close(self) -> None:
        self._sources.close()

    def _add_library(self, library: Path) -> None:
        manifest = read_manifest(library)
        if (library / UNFINISHED).exists():
            self._damage.add(InputError(f"{library}: its last build did not finish; run that command again"))
        self.has_digests = manifest.format > 1
        if not self.has_digests:
            self._add_parts(self._sources.library(manifest))
        for tile in manifest.tiles + manifest.terrain:
            if tile.digest:
                self._checks.append(partial(check_digest, tile.path, tile.digest))
        store = Store(library, manifest, self._damage)
        self._checks += [partial(_check_features, store, path) for path in store.entries()]

    def _add_parts(self, parts: list[Part]) -> None:
        for part in parts:
            for shrink in _shrinks(part):
                boxes = boxes_touched(part.data_boxes / shrink, (part.size[0] // shrink, part.size[1] // shrink))
                self._checks += [partial(part.read, box, shrink, Clock()) for box in boxes]

    def _noting(self, check: Callable[[], object]) -> None:
        try:
            check()
        except InputError as error:
            self._damage.add(error)


def _shrinks(part: Part) -> list[int]:
    """Full size, and those at which a search reads a raster's overviews, which often lie at the file's end."""
    if not isinstance(part, RasterSheet) or part.coarsest_overview == 1:
        return [1]
    most = min(2 * part.coarsest_overview, *part.size)
    return [1 << power for power in range(most.bit_length()) if power != 1]  # half size is read from full size


def _check_features(store: Store, path: Path) -> None:
    if not store.is_whole(path):
        raise InputError(f"{path}: these features are damaged, and would be worked out in flight; {MEND}")
