"""A sheet that is one raster file."""

import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from cachetools import LRUCache
from pyproj.exceptions import ProjError
from rasterio.enums import MaskFlags, Resampling
from rasterio.io import DatasetReader
from rasterio.windows import Window

from navmatch.core.errors import InputError
from navmatch.core.geo import ControlPoints, Georeference, Grid, wrap_lon
from navmatch.core.types import Array, Size
from navmatch.imagery.pixels import grey, margins, resize
from navmatch.io.rasters import infrared_band, open_raster, palette_of, reading, visible_bands
from navmatch.maps.cache import Cache
from navmatch.maps.sheet import Box, Sheet

BLACK = {"uint8": 3, "uint16": 1}  # JPEG leaves a margin this far from black or white; Landsat fills with 1
OPEN_FILES = 48


@dataclass(frozen=True, eq=False)
class Header:
    path: Path
    size: Size
    georeference: Georeference | None
    dtype: str


def georeference_of(dataset: DatasetReader, path: Path) -> Georeference | None:
    size, (points, points_crs) = (dataset.width, dataset.height), dataset.gcps
    grid: Grid | ControlPoints
    if dataset.crs and not dataset.transform.is_identity:
        crs, grid = dataset.crs, Grid(np.reshape(tuple(dataset.transform), (3, 3)))
    elif points_crs and len(points) >= 3:
        values = np.array([(point.col, point.row, point.x, point.y) for point in points])
        values[:, 2] = wrap_lon(values[:, 2], values[0, 2]) if points_crs.is_geographic else values[:, 2]
        if not values.std(axis=0).all():
            raise InputError(f"{path}: its ground control points lie on one line")
        crs, grid = points_crs, ControlPoints(values)
    elif dataset.rpcs:
        raise InputError(f"{path}: has only RPCs; orthorectify it first, for example with gdalwarp -rpc")
    else:
        return None
    if not (crs.is_projected or crs.is_geographic):
        return None
    try:
        georeference = Georeference(crs.to_wkt(), grid, size)
    except ProjError as error:
        raise InputError(f"{path}: its CRS cannot be related to WGS84") from error
    if not georeference.gsd_m(np.array(size) / 2) > 0:
        raise InputError(f"{path}: its georeferencing does not put it on the Earth; is its CRS right?")
    return georeference


class Bands:
    """An open raster, read as grey."""

    def __init__(self, path: Path) -> None:
        self._path, self.dataset = path, open_raster(path)
        with reading(path):
            self._bands = visible_bands(self.dataset)
            flags = self.dataset.mask_flag_enums[self._bands[0] - 1]
            false_alpha = MaskFlags.alpha in flags and infrared_band(self.dataset) == 4
            self._has_overviews = bool(self.dataset.overviews(self._bands[0]))
        self._masked = MaskFlags.all_valid not in flags and not false_alpha
        self._palette = None
        if (colours := palette_of(self.dataset)) is not None:
            self._palette = np.where(colours[:, 3] > 0, grey(colours[None, :, :3])[0], np.float32(np.nan))

    def header(self) -> Header:
        dtype = "uint8" if self._palette is not None else self.dataset.dtypes[self._bands[0] - 1]
        size = self.dataset.width, self.dataset.height
        return Header(self._path, size, georeference_of(self.dataset, self._path), dtype)

    def read(self, box: Box, shrink: int) -> Array:
        left, top, right, bottom = box
        if shrink in (2, 4) and self._has_overviews:
            # Overviews are often made of every other pixel, which shifts them; the next finer one is shifted less.
            return resize(
                self._read((2 * left, 2 * top, 2 * right, 2 * bottom), shrink // 2), (right - left, bottom - top)
            )
        return self._read(box, shrink)

    def _read(self, box: Box, shrink: int) -> Array:
        left, top, right, bottom = box
        window = Window(left * shrink, top * shrink, (right - left) * shrink, (bottom - top) * shrink)
        options = {"window": window, "out_shape": (len(self._bands), bottom - top, right - left)}
        resampling = Resampling.average if self._palette is None else Resampling.nearest
        with reading(self._path):
            bands = self.dataset.read(self._bands, resampling=resampling, **options)
            absent = ~self.dataset.read_masks(self._bands, **options).any(axis=0) if self._masked else None
        bands = np.abs(bands) if np.iscomplexobj(bands) else bands
        with np.errstate(over="ignore", invalid="ignore"):  # nodata is often the largest float
            image = bands.mean(axis=0, dtype=np.float32) if self._palette is None else self._palette[bands[0]]
        if absent is not None:
            image[absent] = np.nan
        return image


class Files:
    """The rasters of one map. Only some are open at a time, and one thread reads at a time, as GDAL requires."""

    def __init__(self) -> None:
        self._open: LRUCache[Path, Bands] = LRUCache(OPEN_FILES)  # a dataset closes when it is dropped
        self._lock = threading.Lock()
        self._closed = False

    def header(self, path: Path) -> Header:
        with self._lock:
            return self._bands(path).header()

    def read(self, path: Path, box: Box, shrink: int) -> Array:
        with self._lock:
            return self._bands(path).read(box, shrink)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._open.clear()

    def _bands(self, path: Path) -> Bands:
        if self._closed:
            raise InputError(f"{path}: the map has been closed")
        if path not in self._open:
            self._open[path] = Bands(path)
        return self._open[path]


class RasterSheet(Sheet):
    def __init__(self, header: Header, files: Files, pixels: Cache) -> None:
        super().__init__(header.path, header.size, header.georeference, pixels)
        self.dtype, self._files = header.dtype, files

    def read(self, box: Box, shrink: int) -> Array:
        image = self._files.read(self.path, box, shrink)
        collars = [margins(np.abs(image), BLACK.get(self.dtype, 0))]
        collars += [margins(255 - image, BLACK["uint8"])] if self.dtype == "uint8" else []
        for collar in collars:
            if collar is not None:
                image[collar] = np.nan
        return image
