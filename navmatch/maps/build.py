"""Making or mending a library: grey GeoTIFF tiles, its terrain, and the manifest that lists them.

The manifest is replaced last, and old tiles go only after that. So a build that is killed leaves the earlier library
whole, and the same command goes on where it stopped.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import filelock
import numpy as np
from rasterio import Affine
from rasterio.crs import CRS

from navmatch.core.errors import InputError, OutputError
from navmatch.core.geo import Grid
from navmatch.core.geometry import grid
from navmatch.core.types import Array
from navmatch.io.georeferenced import Place, write_geotiff
from navmatch.io.output import make_folder
from navmatch.io.rasters import url_of
from navmatch.maps.cache import Cache
from navmatch.maps.control import ControlPoints
from navmatch.maps.damage import file_digest
from navmatch.maps.header import Header
from navmatch.maps.manifest import (
    CACHE,
    LOCK,
    TERRAIN,
    TILE_NAMES,
    TILES,
    UNFINISHED,
    is_library,
    read_manifest,
    write_manifest,
)
from navmatch.maps.pieces import Piece, map_pieces, terrain_pieces
from navmatch.maps.region import Region
from navmatch.maps.sheet import Part
from navmatch.maps.sources import Sources
from navmatch.maps.store import Store
from navmatch.maps.terrain import Terrain
from navmatch.maps.tiles import Level, level_sheets


class Build:
    """Nothing is written before `locked`, so a source that is refused leaves no trace."""

    def __init__(self, sources: Sequence[Path], library: Path, region: Region | None, dem: Path | None = None) -> None:
        _check_output(library, [*sources, dem] if dem else sources)
        self._library = library
        self._region = region
        self._sources = Sources(Cache(0), damage=None)
        self._pieces: dict[Path, Piece] = {}
        self._digests: dict[str, str] = {}  # of the tiles that were once written whole, by name
        for path in sources:
            self._add(self._sources.parts(path))
        dem = dem or next((path for path in sources if is_library(path) and read_manifest(path).terrain), None)
        self._terrain = Terrain(dem) if dem else None

    @property
    def piece_count(self) -> int:
        return len(self._pieces)

    def add_level(self, level: Level) -> None:
        self._add(level_sheets(level, Cache(0), damage=None))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system frees the lock when its process ends, however that happens."""
        make_folder(self._library)
        lock = filelock.FileLock(self._library / LOCK, timeout=0)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise OutputError(f"{self._library}: another `navmatch map build` is writing this library") from None
        try:
            (self._library / UNFINISHED).touch()
            self._digests = self._known_digests()
            yield
        finally:
            self._sources.close()
            lock.release()

    def cut(self) -> Iterator[Piece]:
        """Write the tiles that are missing or damaged, and then the manifest. Yields each piece as it is done."""
        tiles = []
        for piece in self._pieces.values():
            if tile := self._written(piece):
                tiles.append((tile, piece.source_name))
            yield piece
        if not tiles:
            raise InputError("the sources hold no data" + (" in the area" if self._region else ": they are all nodata"))
        terrain = self._cut_terrain([tile for tile, _ in tiles])
        write_manifest(self._library, tiles, terrain, self._terrain.datum if self._terrain else "unknown")
        kept = {tile.path for tile, _ in tiles + terrain}
        for folder in (TILES, TERRAIN):
            for path in set((self._library / folder).glob(TILE_NAMES)) - kept:
                path.unlink()

    def finish(self, store: Store) -> None:
        """Clear away what an earlier or a killed build left, and damaged features that this one had no need of."""
        for folder in set((self._library / CACHE).glob("[0-9a-f]" * 16)) - {store.folder}:
            shutil.rmtree(folder)
        damaged = [path for path in store.entries() if not store.is_whole(path)]
        for path in [*damaged, *self._library.rglob(".partial-*")]:
            path.unlink(missing_ok=True)
        (self._library / UNFINISHED).unlink()

    def _add(self, parts: Sequence[Part]) -> None:
        for part in parts:
            if part.georeference is None:
                raise InputError(f"{part.path}: has no georeferencing, so it cannot be part of a library")
            for piece in map_pieces(part, self._region, self._library / TILES):
                self._pieces[piece.tile.path] = piece

    def _known_digests(self) -> dict[str, str]:
        """From the earlier manifest, and from the list that an unfinished build keeps."""
        digests = {}
        with suppress(InputError):
            manifest = read_manifest(self._library)
            digests = {tile.path.name: tile.digest for tile in manifest.tiles + manifest.terrain if tile.digest}
        for line in (self._library / UNFINISHED).read_text("ascii", "replace").splitlines():
            name, _, digest = line.partition(" ")
            digests[name] = digest
        return digests

    def _written(self, piece: Piece) -> Header | None:
        """The piece's tile, whole on disk and with its digest. None where it holds no data."""
        path = piece.tile.path
        if path.is_file() and (digest := file_digest(path)) == self._digests.get(path.name):
            return replace(piece.tile, digest=digest)
        pixels = piece.pixels()
        if pixels is None or not np.isfinite(pixels).any():
            return None
        _write_tile(piece.tile, pixels)
        digest = file_digest(path)
        with (self._library / UNFINISHED).open("a", encoding="ascii") as journal:
            journal.write(f"{path.name} {digest}\n")
        return replace(piece.tile, digest=digest)

    def _cut_terrain(self, tiles: Sequence[Header]) -> list[tuple[Header, str]]:
        if self._terrain is None:
            return []
        if not any(self._terrain.covers(_samples_deg(tile)) for tile in tiles):
            raise InputError(f"{self._terrain.path}: has no heights under the map")
        pieces = terrain_pieces(self._terrain, tiles, self._library / TERRAIN)
        return [(tile, piece.source_name) for piece in pieces if (tile := self._written(piece))]


def terrain_share(library: Path) -> float:
    """How much of the ground of a library's tiles its terrain has heights for."""
    manifest = read_manifest(library)
    with Terrain(library, manifest) as terrain:
        shares = [np.isfinite(terrain.heights_m(_samples_deg(tile))).mean() for tile in manifest.tiles]
    return float(np.average(shares, weights=[tile.size[0] * tile.size[1] for tile in manifest.tiles]))


def _samples_deg(tile: Header) -> Array:
    assert tile.georeference
    return tile.georeference.lon_lat(grid(tile.size, 16))


def _check_output(library: Path, inputs: Sequence[Path]) -> None:
    is_empty = library.is_dir() and all(path.name == LOCK for path in library.iterdir())
    if library.exists() and not is_empty and not is_library(library):
        raise OutputError(f"{library}: exists and is not a library; choose a new or empty folder")
    for path in inputs:
        if not url_of(path) and path.resolve().is_relative_to(library.resolve()):
            raise OutputError(f"{path}: lies in the library that is being built; choose another output")


def _write_tile(tile: Header, pixels: Array) -> None:
    valid = np.isfinite(pixels)
    pixels = np.where(valid, pixels, 0)
    image = (pixels if tile.dtype == "float32" else np.rint(pixels)).astype(tile.dtype)
    make_folder(tile.path.parent)
    is_map = tile.path.parent.name == TILES
    write_geotiff(tile.path, image, _place(tile), None if valid.all() else valid, overviews=is_map)


def _place(tile: Header) -> Place:
    assert tile.georeference
    place = {"width": tile.size[0], "height": tile.size[1], "crs": CRS.from_wkt(tile.georeference.crs_wkt)}
    placement = tile.georeference.grid
    if isinstance(placement, ControlPoints):
        return place | {"gcps": placement.for_rasterio()}
    assert isinstance(placement, Grid)
    return place | {"transform": Affine(*placement.crs_from_corner[:2].ravel())}
