"""Rasters into a library: grey GeoTIFF tiles on each source's own grid, so that nothing is resampled.

A tile's name follows from what it was made of, and the manifest is replaced last. So a build that is killed leaves
the earlier library whole, and the same command goes on where it stopped.
"""

import hashlib
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS

from navmatch.core.errors import InputError, OutputError
from navmatch.core.geo import Georeference, Grid
from navmatch.core.types import Array
from navmatch.io.georeferenced import Place, write_geotiff
from navmatch.io.output import make_folder
from navmatch.io.rasters import open_raster
from navmatch.maps import headers_of
from navmatch.maps.cache import Cache
from navmatch.maps.manifest import CACHE, TILE_NAMES, TILES, UNFINISHED, is_library, write_manifest
from navmatch.maps.raster import Files, Header, RasterSheet
from navmatch.maps.region import Region
from navmatch.maps.sheet import Box

TILE_PX = 2048


@dataclass(frozen=True, eq=False)
class Piece:
    source: Header
    box: Box
    tile: Header


class Build:
    def __init__(self, sources: Sequence[Path], library: Path, region: Region | None) -> None:
        self._library, self._region, self._files = library, region, Files()
        ours = is_library(library)
        if library.exists() and not (library.is_dir() and (ours or not any(library.iterdir()))):
            raise OutputError(f"{library}: exists and is not a library; choose a new or empty folder")
        if inside := next((path for path in sources if path.resolve().is_relative_to(library.resolve())), None):
            raise OutputError(f"{inside}: lies in the library that is being built; choose another output")
        headers = [header for path in sources for header in headers_of(path, self._files)]
        if lost := next((header for header in headers if header.georeference is None), None):
            raise InputError(f"{lost.path}: has no georeferencing, so it cannot be part of a library")
        self.pieces = list({piece.tile.path: piece for header in headers for piece in self._pieces(header)}.values())

    def _pieces(self, source: Header) -> Iterator[Piece]:
        assert source.georeference
        with open_raster(source.path) as dataset:
            parts = [Path(name) for name in dataset.files if Path(name).is_file()]
        identity = ascii(
            (source.path.name, [(part.stat().st_size, part.stat().st_mtime_ns) for part in parts], self._region)
        )
        dtype = source.dtype if source.dtype in ("uint8", "uint16") else "float32"
        xs, ys = ([*range(0, max(1, side - TILE_PX // 4), TILE_PX), side] for side in source.size)
        for row, column in np.ndindex(len(ys) - 1, len(xs) - 1):
            box = xs[column], ys[row], xs[column + 1], ys[row + 1]
            size, grid = (box[2] - box[0], box[3] - box[1]), source.georeference.grid.starting_at(np.array(box[:2]))
            georeference = Georeference(source.georeference.crs_wkt, grid, size)
            name = hashlib.sha256(f"{identity}{box}{georeference.lon_lat(np.zeros(2))}".encode()).hexdigest()[:20]
            yield Piece(source, box, Header(self._library / TILES / f"{name}.tif", size, georeference, dtype))

    def cut(self) -> Iterator[Piece]:
        """Write the tiles that are missing, and then the manifest. Yields each piece as it is done."""
        make_folder(self._library)
        (self._library / UNFINISHED).touch()
        make_folder(self._library / TILES)
        for piece in self.pieces:
            if not piece.tile.path.exists():
                self._write(piece)
            yield piece
        self._files.close()
        if not (kept := [piece for piece in self.pieces if piece.tile.path.exists()]):
            raise InputError("the sources hold no data" + (" in the area" if self._region else ": they are all nodata"))
        write_manifest(self._library, [(piece.tile, piece.source.path.name) for piece in kept])
        for path in set((self._library / TILES).glob(TILE_NAMES)) - {piece.tile.path for piece in kept}:
            path.unlink()

    def finish(self, cache: Path) -> None:
        """Clear away what an earlier or a killed build left."""
        for folder in set((self._library / CACHE).glob("[0-9a-f]" * 16)) - {cache}:
            shutil.rmtree(folder)
        for path in list(self._library.rglob(".partial-*")):
            path.unlink()
        (self._library / UNFINISHED).unlink()

    def _write(self, piece: Piece) -> None:
        tile = piece.tile
        assert tile.georeference
        wanted: Array | bool | None = self._region.mask(tile.georeference, tile.size) if self._region else True
        if wanted is None:
            return
        pixels = RasterSheet(piece.source, self._files, Cache(0)).read(piece.box, 1)
        if (valid := np.isfinite(pixels) & wanted).any():
            pixels[~valid] = 0
            image = pixels if tile.dtype == "float32" else np.rint(pixels).astype(tile.dtype)
            write_geotiff(
                tile.path, image, _place(tile.georeference, tile), None if valid.all() else valid, overviews=True
            )


def _place(georeference: Georeference, tile: Header) -> Place:
    place, grid = (
        {"width": tile.size[0], "height": tile.size[1], "crs": CRS.from_wkt(georeference.crs_wkt)},
        georeference.grid,
    )
    if isinstance(grid, Grid):
        return place | {"transform": Affine(*grid.crs_from_corner[:2].ravel())}
    return place | {
        "gcps": [
            GroundControlPoint(row, column, x, y, id=str(n))
            for n, (column, row, x, y) in enumerate(grid.points.tolist())
        ]
    }
