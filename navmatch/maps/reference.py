"""The onboard map, as locators see it."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from os import PathLike
from pathlib import Path

from typing_extensions import Self

from navmatch.core.clock import Clock
from navmatch.core.geo import Georeference
from navmatch.core.types import Array
from navmatch.maps.cache import Cache
from navmatch.maps.damage import Damage
from navmatch.maps.plane import Plane, planes_of
from navmatch.maps.sheet import Sheet
from navmatch.maps.store import Store
from navmatch.maps.terrain import Terrain

DEFAULT_CACHE_MB = 384


class ReferenceMap:
    """One or more sheets, and the features that searches have needed so far. Threads may share it."""

    def __init__(
        self,
        path: Path,
        sheets: Sequence[Sheet],
        release: Callable[[], None] = lambda: None,
        store: Store | None = None,
        cache_mb: float = DEFAULT_CACHE_MB,
        terrain: Terrain | None = None,
        damage: Damage | None = None,
    ) -> None:
        self.path = path
        self.sheets = tuple(sheets)
        self.planes = tuple(plane for sheet in sheets for plane in planes_of(sheet))
        self.store = store
        self.terrain = terrain  # a library's own
        self._damage = damage or Damage()
        self._release = release
        self._features = Cache(int(cache_mb * 2**20))

    @property
    def georeferenced(self) -> bool:
        return self.sheets[0].georeference is not None

    @property
    def damage(self) -> tuple[str, ...]:
        """A line for each tile that has been found damaged so far. Such a tile counts as a gap in the map."""
        return self._damage.lines

    def warnings_held(self) -> AbstractContextManager[None]:
        """Warnings of damage wait until the block ends, and are dropped if it ends with an error."""
        return self._damage.held()

    def georeference_of(self, map_file: str | PathLike[str]) -> Georeference | None:
        """That of the file which a fix's homography leads to."""
        return next(filter(None, (sheet.georeference_of(Path(map_file)) for sheet in self.sheets)), None)

    def features(
        self, plane: Plane, key: tuple[Hashable, ...], make: Callable[[], Array], clock: Clock, keep: bool = False
    ) -> Array:
        """What `make` derives from the map. `key` names it and each model that it depends on; `keep` stores it."""
        self._damage.tell()  # of tiles that were missed on opening, now that a search has begun
        return self._features.get((plane, *key), partial(self._kept, plane, key, make) if keep else make, clock)

    def _kept(self, plane: Plane, key: tuple[Hashable, ...], make: Callable[[], Array]) -> Array:
        if self.store is None:
            return make()
        name = "_".join(map(str, (self.sheets.index(plane.sheet), *plane.zone, *key[1:])))
        return self.store.get(f"{key[0]}/{name}", make)

    def close(self) -> None:
        self._release()
        self._features.clear()
        if self.terrain:
            self.terrain.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
