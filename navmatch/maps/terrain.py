"""Ground heights from an elevation model, read by window in its own CRS."""

import threading
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np
import pyproj
from rasterio.io import DatasetReader
from rasterio.windows import Window
from typing_extensions import Self

from navmatch.core.errors import InputError
from navmatch.core.types import Array
from navmatch.io.rasters import open_raster, reading
from navmatch.maps.raster import georeference_of

Datum = Literal["sea level", "ellipsoid", "unknown"]

HEIGHTS_M = -500, 9000  # anything else is nodata that nobody tagged
MAX_WINDOW_PX = 512
UNITS_M = {"m": 1.0, "metre": 1.0, "meter": 1.0, "metres": 1.0, "meters": 1.0, "ft": 0.3048, "foot": 0.3048,
           "feet": 0.3048, "us survey foot": 1200 / 3937}  # fmt: skip


class Terrain:
    """Threads may share it."""

    def __init__(self, path: Path) -> None:
        self.path, self._dataset, self._lock = path, open_raster(path), threading.Lock()
        if (georeference := georeference_of(self._dataset, path)) is None:
            raise InputError(f"{path}: an elevation model needs georeferencing")
        if self._dataset.count > 2:
            raise InputError(f"{path}: has {self._dataset.count} bands, and an elevation model has one")
        self._georeference, self._unit_m = georeference, _unit_m(self._dataset, path)
        self.datum = _datum(self._dataset)

    def covers(self, lon_lat: Array) -> bool:
        """Whether the model has a height at any of these points (one, or N x 2)."""
        return bool(np.isfinite(self.heights_m(lon_lat)).any())

    def heights_m(self, lon_lat: Array) -> Array:
        """Heights at points (N x 2); NaN in holes and off the model."""
        size = np.array([self._dataset.width, self._dataset.height])
        pixels = self._georeference.pixels(np.reshape(lon_lat, (-1, 2)))
        inside = ((pixels >= -0.5) & (pixels <= size - 0.5)).all(axis=1)
        heights = np.full(len(pixels), np.nan)
        if inside.any():
            low = np.maximum(np.floor(pixels[inside].min(axis=0)), 0).astype(int)
            extent = np.minimum(np.floor(pixels[inside].max(axis=0)) + 2, size).astype(int) - low
            shape = np.minimum(extent, MAX_WINDOW_PX)
            with self._lock, reading(self.path):
                window = self._dataset.read(1, window=Window(*low, *extent), out_shape=tuple(shape[::-1]), masked=True)
            values = (
                window.astype(float).filled(np.nan) * self._dataset.scales[0] + self._dataset.offsets[0]
            ) * self._unit_m
            values[~((values > HEIGHTS_M[0]) & (values < HEIGHTS_M[1]))] = np.nan
            heights[inside] = _bilinear(values, (pixels[inside] - low + 0.5) * shape / extent - 0.5)
        return heights

    def close(self) -> None:
        self._dataset.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_dem(path: str | PathLike[str]) -> Terrain:
    """Open an elevation model. Close it when done, or use `with`."""
    return Terrain(Path(path))


def _bilinear(values: Array, points: Array) -> Array:
    last = np.array(values.shape[::-1]) - 1
    points = np.clip(points, 0, last)
    (x0, y0), (x1, y1), (dx, dy) = points.astype(int).T, np.ceil(points).astype(int).T, (points % 1).T
    return (values[y0, x0] * (1 - dx) + values[y0, x1] * dx) * (1 - dy) + (
        values[y1, x0] * (1 - dx) + values[y1, x1] * dx
    ) * dy


def _unit_m(dataset: DatasetReader, path: Path) -> float:
    if unit := UNITS_M.get((dataset.units[0] or "").strip().lower()):
        return unit
    axes = pyproj.CRS.from_wkt(dataset.crs.to_wkt()).axis_info if dataset.crs else []
    if vertical := next((axis for axis in axes if axis.direction == "up"), None):
        return float(vertical.unit_conversion_factor)
    if axes and "foot" in axes[0].unit_name.lower():
        raise InputError(f"{path}: is laid out in feet, and names no unit of height; set one with gdal_edit -units")
    return 1.0


def _datum(dataset: DatasetReader) -> Datum:
    if dataset.driver in ("SRTMHGT", "DTED"):
        return "sea level"
    if not dataset.crs:
        return "unknown"
    crs = pyproj.CRS.from_wkt(dataset.crs.to_wkt(version="WKT2_2019"))
    if not any(axis.direction == "up" for axis in crs.axis_info):
        return "unknown"
    return "sea level" if crs.is_vertical else "ellipsoid"
