"""Between map pixels and the Earth. Ground lengths and true north come from the ellipsoid, never from map units."""

import copy
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyproj

from navmatch.core.datum import Operations
from navmatch.core.geometry import apply, shift
from navmatch.core.types import Array, Size

WGS84 = pyproj.Geod(ellps="WGS84")


def wrap_lon(lon: Any, around: float = 0.0) -> Any:
    return (lon - around + 180) % 360 - 180 + around


def offsets_m(origin: Array, lon_lat: Array) -> Array:
    """Metres east and north from `origin` to each point, keeping distances and bearings from it true."""
    points = np.reshape(lon_lat, (-1, 2))
    start = np.broadcast_to(origin, points.shape)
    azimuth_deg, _, distance_m = WGS84.inv(*start.T.tolist(), *points.T.tolist())
    azimuth = np.radians(azimuth_deg)
    return (np.array([np.sin(azimuth), np.cos(azimuth)]) * distance_m).T.reshape(np.shape(lon_lat))


def moved(origin: Array, east_north_m: Array) -> Array:
    """The inverse of `offsets_m`."""
    east, north = np.reshape(east_north_m, (-1, 2)).T
    start = np.broadcast_to(origin, (len(east), 2))
    lon, lat, _ = WGS84.fwd(
        start[:, 0].tolist(),
        start[:, 1].tolist(),
        np.degrees(np.arctan2(east, north)).tolist(),
        np.hypot(east, north).tolist(),
    )
    return np.array([lon, lat]).T.reshape(np.shape(east_north_m))


class Placement(Protocol):
    """How a raster's pixels lie in its CRS."""

    def to_crs(self, pixels: Array) -> Array: ...

    def from_crs(self, points: Array) -> Array: ...

    def starting_at(self, pixel: Array) -> "Placement":
        """The same, for the part of the raster whose first pixel this is."""


@dataclass(frozen=True, eq=False)
class Grid:
    """A placement by GDAL's geotransform, whose origin is a pixel's corner."""

    crs_from_corner: Array

    def to_crs(self, pixels: Array) -> Array:
        return apply(self.crs_from_corner, pixels + 0.5)

    def from_crs(self, points: Array) -> Array:
        return apply(np.linalg.inv(self.crs_from_corner), points) - 0.5

    def starting_at(self, pixel: Array) -> "Grid":
        return Grid(self.crs_from_corner @ shift(*pixel))


class Georeference:
    """A raster's place on the Earth. Raises `UnknownDatumError` where its CRS does not say where that is."""

    def __init__(
        self,
        crs_wkt: str,
        grid: Placement,
        size: Size,
        operations: Operations | None = None,
        control_error_m: float = 0.0,
    ) -> None:
        self.crs_wkt = crs_wkt
        self.grid = grid
        self.control_error_m = control_error_m
        middle = np.array(size) / 2
        operation = (operations or Operations()).at(crs_wkt, *grid.to_crs(middle).tolist())
        self._transformer = operation.transformer
        self._middle_lon = float(self.lon_lat(middle)[0])
        # One sigma that the datum shift and the control points add to the map's own error.
        self.error_m = float(np.hypot(operation.error_m, control_error_m))

    def window(self, origin: Array, size: Size) -> "Georeference":
        """That of the `size` pixels from `origin` on, by the same operation and with the same error."""
        part = copy.copy(self)
        part.grid = self.grid.starting_at(origin)
        part._middle_lon = float(part.lon_lat(np.array(size) / 2)[0])
        return part

    def lon_lat(self, pixels: Array) -> Array:
        """Degrees for pixels of shape (..., 2). Longitudes are not wrapped."""
        return self._transform(self.grid.to_crs(pixels), "FORWARD")

    def pixels(self, lon_lat: Array) -> Array:
        """Pixels for degrees of shape (..., 2); not finite where the projection does not reach."""
        near = np.stack([wrap_lon(lon_lat[..., 0], self._middle_lon), lon_lat[..., 1]], axis=-1)
        with np.errstate(invalid="ignore"):
            return self.grid.from_crs(self._transform(near, "INVERSE"))

    def metres_from_pixels(self, pixel: Array) -> Array:
        """The 2 x 2 matrix that takes a small step at `pixel` to metres east and north."""
        points = self.lon_lat(pixel + 0.05 * np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]]))
        steps = offsets_m(points[0], points[1:])
        return (steps[:2] - steps[2:]).T / 0.1

    def gsd_m(self, pixel: Array) -> float:
        return float(np.sqrt(abs(np.linalg.det(np.nan_to_num(self.metres_from_pixels(pixel))))))

    def _transform(self, points: Array, direction: str) -> Array:
        xs, ys = points.reshape(-1, 2).T.tolist()
        return np.array(self._transformer.transform(xs, ys, direction=direction)).T.reshape(points.shape)
