"""The onboard map, as locators see it."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from pathlib import Path

from typing_extensions import Self

from navmatch.core.clock import Clock
from navmatch.core.types import Array
from navmatch.maps.cache import Cache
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
    ) -> None:
        self.terrain = terrain  # a library's own
        self.path, self.sheets, self.store = path, tuple(sheets), store
        self.planes = tuple(plane for sheet in sheets for plane in planes_of(sheet))
        self._release, self._features = release, Cache(int(cache_mb * 2**20))

    @property
    def georeferenced(self) -> bool:
        return self.sheets[0].georeference is not None

    def features(
        self, plane: Plane, key: tuple[Hashable, ...], make: Callable[[], Array], clock: Clock, keep: bool = False
    ) -> Array:
        """What `make` derives from the map. `key` names it and each model that it depends on; `keep` stores it."""
        return self._features.get((plane, *key), partial(self._kept, plane, key, make) if keep else make, clock)

    def _kept(self, plane: Plane, key: tuple[Hashable, ...], make: Callable[[], Array]) -> Array:
        if self.store is None:
            return make()
        name = "_".join(map(str, (self.sheets.index(plane.sheet), *plane.zone, *key[1:])))
        return self.store.get(f"{key[0]}/{name}", make)

    def close(self) -> None:
        self._release()
        self._features.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
