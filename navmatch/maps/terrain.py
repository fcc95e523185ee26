"""Ground heights from an elevation model: one file, a folder of them, or a library's own."""

import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
from cachetools import LRUCache
from typing_extensions import Self

from navmatch.core.datum import Operations
from navmatch.core.errors import InputError
from navmatch.core.geo import wrap_lon
from navmatch.core.types import Array
from navmatch.io.rasters import public_name, url_of
from navmatch.maps.damage import Damage, check_digest
from navmatch.maps.folders import files_in
from navmatch.maps.header import Header, lon_lat_box
from navmatch.maps.heights import Heights
from navmatch.maps.manifest import Datum, Manifest, is_library, read_manifest

OPEN_FILES = 16
ENDINGS = (".hgt", ".hgt.zip", ".tif", ".tiff", ".dt0", ".dt1", ".dt2", ".img", ".asc", ".bil", ".dem")
# Masks, error layers and pictures that come with Copernicus, ASTER and ALOS tiles, or are made from a model.
NOT_HEIGHTS = re.compile(
    r"[_.-](edm|flm|hem|wbm|acm|num|msk|stk|ql|ql_\w+|hillshade|slope|aspect)\.\w+$", re.IGNORECASE
)
SRTM_NAME = re.compile(r"([NS])(\d\d)([EW])(\d\d\d).*\.hgt(\.zip)?", re.IGNORECASE)
SRTM_GSD_M = 30.0


@dataclass(frozen=True, eq=False)
class TerrainFile:
    path: Path
    box_deg: Array  # least and greatest corner
    gsd_m: float
    datum: Datum
    stored: Header | None = None  # in a library


class Terrain:
    """Where files overlap, the finest that has a height gives it. Threads may share it.

    `datum` says what the heights are above: "sea level", "ellipsoid" or "unknown".
    """

    def __init__(self, path: Path, manifest: Manifest | None = None, damage: Damage | None = None) -> None:
        self.path = public_name(path)
        self._operations = Operations()
        self._open: LRUCache[Path, Heights] = LRUCache(OPEN_FILES)
        self._unreadable: set[Path] = set()
        self._lock = threading.Lock()
        self._damage = damage or Damage()
        if is_library(path):
            files = list(_library_files(path, manifest or read_manifest(path)))
        elif not url_of(path) and path.is_dir():
            files = list(self._folder_files(path))
        else:
            files = [self._examined(path)]
        if not files:
            raise InputError(f"{path}: holds no elevation tiles, such as .hgt files or GeoTIFFs of heights")
        self.files = sorted(files, key=lambda file: round(np.log(file.gsd_m), 1))
        self.datum = _common_datum(self.files)
        self._boxes_deg = np.array([file.box_deg for file in self.files])

    def covers(self, lon_lat: Array) -> bool:
        """Whether the model has a height at any of these points (one, or N x 2)."""
        return bool(np.isfinite(self.heights_m(lon_lat)).any())

    def heights_m(self, lon_lat: Array) -> Array:
        """Heights at points (N x 2); NaN in holes and off the model."""
        points = np.reshape(lon_lat, (-1, 2)).astype(float)
        heights = np.full(len(points), np.nan)
        wanted = np.isfinite(points).all(axis=1)
        for file in self.files_near(points[wanted]) if wanted.any() else ():
            heights[wanted] = self._heights_in(file, points[wanted])
            wanted &= np.isnan(heights)
            if not wanted.any():
                break
        return heights

    def files_near(self, lon_lat: Array) -> list[TerrainFile]:
        """Those that touch the box around some points."""
        points = np.column_stack([wrap_lon(lon_lat[:, 0], lon_lat[0, 0]), lon_lat[:, 1]])
        middle = (points.min(axis=0) + points.max(axis=0)) / 2
        apart = np.abs(self._boxes_deg.mean(axis=1) - middle)
        apart[:, 0] = np.abs(wrap_lon(apart[:, 0]))
        reach = (np.ptp(self._boxes_deg, axis=1) + np.ptp(points, axis=0)) / 2
        return [self.files[index] for index in np.flatnonzero((apart <= reach).all(axis=1))]

    def opened(self, file: TerrainFile) -> Heights:
        if file.path not in self._open:
            if file.stored and file.stored.digest:
                check_digest(file.path, file.stored.digest)
            georeference = file.stored.georeference if file.stored else None
            self._open[file.path] = Heights(file.path, self._operations, georeference)
        return self._open[file.path]

    def close(self) -> None:
        with self._lock:
            self._open.clear()  # a dataset closes when it is dropped

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _heights_in(self, file: TerrainFile, lon_lat: Array) -> Array:
        with self._lock:
            try:
                if file.path not in self._unreadable:
                    return self.opened(file).at(lon_lat)
            except InputError as error:
                self._unreadable.add(file.path)
                self._damage.add(error)
        return np.full(len(lon_lat), np.nan)

    def _folder_files(self, folder: Path) -> Iterator[TerrainFile]:
        for name in files_in(folder):
            if not name.lower().endswith(ENDINGS) or NOT_HEIGHTS.search(name):
                continue
            path = Path(name)
            if found := SRTM_NAME.fullmatch(path.name):
                yield _srtm_file(path, found)
                continue
            file = self._examined(path)
            if self.opened(file).dataset.dtypes[0] != "uint8":  # bytes are a mask or a shaded picture
                yield file

    def _examined(self, path: Path) -> TerrainFile:
        heights = self._open[path] = Heights(path, self._operations)
        gsd_m = heights.georeference.gsd_m(np.array(heights.size) / 2)
        return TerrainFile(path, _box_deg(heights), gsd_m, heights.datum)


def open_dem(path: str | PathLike[str]) -> Terrain:
    """Open an elevation model: a raster, a folder of them, or a library. Close it when done, or use `with`."""
    return Terrain(Path(path))


def _box_deg(raster: Heights | Header) -> Array:
    """With room for edges that bulge between the points that are sampled."""
    assert raster.georeference
    return lon_lat_box(raster.georeference, raster.size, 1 + max(raster.size) // 50)


def _library_files(library: Path, manifest: Manifest) -> Iterator[TerrainFile]:
    if not manifest.terrain:
        raise InputError(f"{library}: this library carries no terrain; build it with --dem")
    for tile in manifest.terrain:
        assert tile.georeference
        gsd_m = tile.georeference.gsd_m(np.array(tile.size) / 2)
        yield TerrainFile(tile.path, _box_deg(tile), gsd_m, manifest.terrain_datum, tile)


def _srtm_file(path: Path, name: re.Match[str]) -> TerrainFile:
    """Its name gives its south-western corner, so a folder of thousands opens without a look into any."""
    south = int(name[2]) if name[1].upper() == "N" else -int(name[2])
    west = int(name[4]) if name[3].upper() == "E" else -int(name[4])
    return TerrainFile(path, np.array([[west, south], [west + 1.0, south + 1.0]]), SRTM_GSD_M, "sea level")


def _common_datum(files: list[TerrainFile]) -> Datum:
    examples = {file.datum: file.path for file in files}
    if "sea level" in examples and "ellipsoid" in examples:
        raise InputError(
            f"{examples['ellipsoid']}: its heights are above the ellipsoid, and those of {examples['sea level']} "
            "above sea level; keep one kind in a folder"
        )
    return "unknown" if "unknown" in examples else files[0].datum
