"""Reference maps: a raster, a folder of tiles or a library, of any size and CRS, read by window."""

import os
from pathlib import Path

from navmatch.core.errors import check_range
from navmatch.io.rasters import public_name
from navmatch.maps.cache import Cache
from navmatch.maps.damage import Damage, missing_tile
from navmatch.maps.manifest import is_library, read_manifest
from navmatch.maps.mosaic import join
from navmatch.maps.reference import DEFAULT_CACHE_MB, ReferenceMap
from navmatch.maps.sources import Sources
from navmatch.maps.store import Store
from navmatch.maps.terrain import Terrain

__all__ = ["ReferenceMap", "open_map"]

PIXEL_SHARE = 0.15  # of the cache; features get the rest


def open_map(path: str | os.PathLike[str], cache_mb: float = DEFAULT_CACHE_MB) -> ReferenceMap:
    """Open a raster, a folder of tiles or a library. Close it when done, or use `with`."""
    cache_mb = check_range("cache_mb", cache_mb, 16, 1e6)
    path = Path(path)
    pixels = Cache(int(PIXEL_SHARE * cache_mb * 2**20))
    damage = Damage()
    sources = Sources(pixels, damage)
    store = terrain = None
    if is_library(path):
        manifest = read_manifest(path)
        for tile in manifest.tiles + manifest.terrain:
            if not os.path.exists(tile.path):
                damage.note(missing_tile(tile.path))
        parts = sources.library(manifest)
        store = Store(path, manifest, damage)
        terrain = Terrain(path, manifest, damage) if manifest.terrain else None
    else:
        parts = sources.parts(path)
    features_mb = (1 - PIXEL_SHARE) * cache_mb
    return ReferenceMap(public_name(path), join(parts, pixels), sources.close, store, features_mb, terrain, damage)
