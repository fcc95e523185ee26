"""Reference maps: a raster, a folder of tiles or a library, of any size and CRS, read by window."""

from os import PathLike
from pathlib import Path

from navmatch.core.errors import InputError, check_range
from navmatch.maps.cache import Cache
from navmatch.maps.manifest import MANIFEST, UNFINISHED, is_library, read_manifest
from navmatch.maps.mosaic import join
from navmatch.maps.raster import Files, Header, RasterSheet
from navmatch.maps.reference import DEFAULT_CACHE_MB, ReferenceMap
from navmatch.maps.store import Store

__all__ = ["ReferenceMap", "open_map"]

PIXEL_SHARE = 0.15  # of the cache; features get the rest
RASTERS = {".tif", ".tiff", ".jp2", ".gpkg", ".mbtiles", ".img", ".vrt", ".ntf"}
PICTURES = {".png", ".jpg", ".jpeg", ".webp"}


def open_map(path: str | PathLike[str], cache_mb: float = DEFAULT_CACHE_MB) -> ReferenceMap:
    """Open a raster, a folder of tiles or a library. Close it when done, or use `with`."""
    cache_mb = check_range("cache_mb", cache_mb, 16, 1e6)
    path, files, pixels, store = Path(path), Files(), Cache(int(PIXEL_SHARE * cache_mb * 2**20)), None
    headers = headers_of(path, files)
    if is_library(path):
        store = Store(path, [header.path for header in headers])
    rasters = [RasterSheet(header, files, pixels) for header in headers]

    def release() -> None:
        files.close()
        pixels.clear()

    sheets = rasters if len(rasters) == 1 else join(rasters, pixels)
    return ReferenceMap(path, sheets, release, store, (1 - PIXEL_SHARE) * cache_mb)


def headers_of(path: Path, files: Files) -> list[Header]:
    if not path.is_dir():
        return [files.header(path)]
    if is_library(path):
        if (path / MANIFEST).is_file():
            return read_manifest(path)
        raise InputError(f"{path}: this library is unfinished; run the same `navmatch map build` again")
    found = sorted(each for each in path.rglob("[!.]*") if each.suffix.lower() in RASTERS | PICTURES and each.is_file())
    libraries = [each.parent for name in (MANIFEST, UNFINISHED) for each in path.rglob(name) if is_library(each.parent)]
    headers = [files.header(each) for each in found if not any(each.is_relative_to(library) for library in libraries)]
    # Previews and frames often lie beside the tiles. A raster with no place, though, is a hole in the map.
    if lost := next((h.path for h in headers if not h.georeference and h.path.suffix.lower() in RASTERS), None):
        raise InputError(f"{lost}: has no georeferencing, so it cannot be a tile of the map in {path}")
    if not (headers := [header for header in headers if header.georeference]):
        raise InputError(f"{path}: holds no georeferenced rasters")
    return headers
