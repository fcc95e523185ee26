"""From a path to the parts of a map, whatever kind of map it is."""

import logging
import os
from pathlib import Path

from navmatch.core.errors import InputError
from navmatch.io.rasters import url_of
from navmatch.maps.cache import Cache
from navmatch.maps.damage import Damage
from navmatch.maps.folders import files_in
from navmatch.maps.manifest import Manifest, is_library, read_manifest
from navmatch.maps.mbtiles import MBTiles
from navmatch.maps.raster import Files, raster_sheets
from navmatch.maps.sheet import Part
from navmatch.maps.tile_folder import TileFolder, tile_names
from navmatch.maps.tile_layout import layout_by_seams
from navmatch.maps.tiles import TMS, Layout, TileSet, level_sheets, useful_levels

RASTERS = (".tif", ".tiff", ".jp2", ".gpkg", ".mbtiles", ".img", ".vrt", ".ntf")
PICTURES = (".png", ".jpg", ".jpeg", ".webp")

log = logging.getLogger(__name__)


class Sources:
    """Opens the files of one map, and holds them. With `damage`, a bad tile is noted there rather than raised."""

    def __init__(self, pixels: Cache, damage: Damage | None) -> None:
        self.files = Files()
        self._pixels = pixels
        self._damage = damage
        self._tile_sets: list[TileSet] = []

    def parts(self, path: Path) -> list[Part]:
        if is_library(path):
            return self.library(read_manifest(path))
        if url_of(path) or not path.is_dir():
            return self._file(path)
        return self._folder(path)

    def library(self, manifest: Manifest) -> list[Part]:
        return [part for tile in manifest.tiles for part in raster_sheets(tile, self.files, self._pixels, self._damage)]

    def close(self) -> None:
        self.files.close()
        for tiles in self._tile_sets:
            tiles.close()
        self._pixels.clear()

    def _file(self, path: Path) -> list[Part]:
        if path.suffix.lower() == ".mbtiles" and not url_of(path):
            tiles = MBTiles(path)
            return self._tiles(tiles, layout_by_seams(tiles) or TMS)
        return raster_sheets(self.files.header(path), self.files, self._pixels, self._damage)

    def _tiles(self, tiles: TileSet, layout: Layout) -> list[Part]:
        self._tile_sets.append(tiles)
        levels = useful_levels(tiles, layout)
        return [part for level in levels for part in level_sheets(level, self._pixels, self._damage)]

    def _folder(self, path: Path) -> list[Part]:
        files = list(files_in(path))
        sets = {
            start: names for start, names in tile_names(files).items() if not self._has_a_place(min(names.values()))
        }
        named = {name for names in sets.values() for name in names.values()}
        others = [name for name in files if name not in named and name.lower().endswith(RASTERS + PICTURES)]
        parts = self._rasters(path, sorted(path / os.path.relpath(name, path) for name in others))
        if parts:
            for start in sets:
                log.warning("%s: only its rasters are used; for the tiles in %s, give their own folder", path, start)
            return parts
        if not sets:
            raise InputError(f"{path}: holds no georeferenced rasters, and no tiles named z/x/y or z_x_y")
        if len(sets) > 1:
            first, second, *_ = sorted(sets)
            raise InputError(f"{path}: holds more than one set of tiles, such as {first} and {second}; give one")
        [(start, names)] = sets.items()
        tiles = TileFolder(path, names)
        return self._tiles(tiles, tiles.layout(Path(start.rpartition("/")[0] or "/")))

    def _rasters(self, folder: Path, paths: list[Path]) -> list[Part]:
        parts = []
        for path in paths:
            found = self._file(path)
            if found[0].georeference:
                parts += found
            elif path.suffix.lower() in RASTERS:  # unlike a picture, it would be a hole in the map
                raise InputError(f"{path}: has no georeferencing, so it cannot be a tile of the map in {folder}")
        return parts

    def _has_a_place(self, picture: str) -> bool:
        """A picture's own georeferencing counts for more than its name."""
        return Path(f"{picture}.aux.xml").is_file() and self.files.header(Path(picture)).georeference is not None
