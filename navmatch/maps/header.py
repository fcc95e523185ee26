"""What is known of a raster without its pixels: above all, where it lies."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pyproj.exceptions import ProjError
from rasterio.crs import CRS
from rasterio.io import DatasetReader

from navmatch.core.datum import Operations
from navmatch.core.errors import InputError
from navmatch.core.geo import Georeference, Grid, wrap_lon
from navmatch.core.geometry import bounds, grid
from navmatch.core.types import Array, Size
from navmatch.io.rasters import public_name, url_of
from navmatch.maps.control import fit_control

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Header:
    path: Path
    size: Size
    georeference: Georeference | None
    dtype: str
    coarsest_overview: int = 1  # as a factor
    data_boxes: Array | None = None  # of a sparse raster
    in_library: bool = False
    digest: str | None = None  # of a library's tile, from format 2 on


def georeference_of(dataset: DatasetReader, name: Path, operations: Operations | None = None) -> Georeference | None:
    """None for a plain picture. Georeferencing that cannot be trusted is refused."""
    size = dataset.width, dataset.height
    points, points_crs = dataset.gcps
    try:
        if _is_on_earth(dataset.crs) and not dataset.transform.is_identity:
            placement = Grid(np.reshape(tuple(dataset.transform), (3, 3)))
            georeference = Georeference(dataset.crs.to_wkt(), placement, size, operations)
        elif _is_on_earth(points_crs) and len(points) >= 3:
            values = np.array([(point.col, point.row, point.x, point.y) for point in points])
            georeference, dropped = by_control_points(values, points_crs, size, operations)
            if dropped:
                numbers = ", ".join(map(str, dropped))
                log.warning("%s: left out ground control point(s) %s, which the others contradict", name, numbers)
        elif dataset.rpcs:
            raise InputError(f"{name}: has only RPCs; orthorectify it first, for example with gdalwarp -rpc")
        else:
            return None
    except ProjError as error:
        raise InputError(f"{name}: its CRS cannot be related to WGS84") from error
    except ValueError as error:
        raise InputError(f"{name}: {error}") from error
    if not georeference.gsd_m(np.array(size) / 2) > 0:
        raise InputError(f"{name}: its georeferencing does not put it on the Earth; is its CRS right?")
    return georeference


def by_control_points(
    points: Array, crs: CRS, size: Size, operations: Operations | None
) -> tuple[Georeference, tuple[int, ...]]:
    """Also gives the numbers of the points that were left out."""
    if crs.is_geographic:
        points[:, 2] = wrap_lon(points[:, 2], points[0, 2])
    control = fit_control(points, size, crs.is_geographic)
    operations = operations or Operations()
    gsd_m = Georeference(crs.to_wkt(), control.placement, size, operations).gsd_m(np.array(size) / 2)
    return Georeference(crs.to_wkt(), control.placement, size, operations, control.error_px * gsd_m), control.dropped


def lon_lat_box(georeference: Georeference, size: Size, margin_px: int) -> Array:
    """The least and greatest corner in degrees. Longitudes run on past 180."""
    padded = size[0] + 2 * margin_px, size[1] + 2 * margin_px
    points = georeference.lon_lat(grid(padded, 5) - margin_px)
    points = points[np.isfinite(points).all(axis=1)]
    middle_lon = points[len(points) // 2, 0]
    points[:, 0] = wrap_lon(points[:, 0], middle_lon)
    box = bounds(points)
    if box[1, 0] - box[0, 0] > 180:  # it goes round the Earth, or round a pole
        return np.array([[middle_lon - 180, -90], [middle_lon + 180, 90]])
    return box


def raster_identity(dataset: DatasetReader, path: Path) -> str:
    """A text that changes whenever the raster's files do. A URL has none here, so its whole name counts."""
    if url_of(path):
        return ascii(public_name(path))
    states = [Path(name).stat() for name in dataset.files if Path(name).is_file()]
    return ascii((path.name, [(state.st_size, state.st_mtime_ns) for state in states]))


def _is_on_earth(crs: CRS | None) -> bool:
    return crs is not None and bool(crs.is_projected or crs.is_geographic)
