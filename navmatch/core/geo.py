"""Between map pixels and the Earth. Ground lengths and true north come from the ellipsoid, never from map units."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyproj

from navmatch.core.geometry import apply, shift
from navmatch.core.types import Array

WGS84 = pyproj.Geod(ellps="WGS84")


@lru_cache(maxsize=64)
def _to_degrees(crs_wkt: str) -> pyproj.Transformer:
    """Longitudes run on past 180, so that a map across the antimeridian stays in one piece."""
    return pyproj.Transformer.from_crs(crs_wkt, "EPSG:4326", always_xy=True, force_over=True)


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


@dataclass(frozen=True, eq=False)
class Grid:
    """How a raster's pixels lie in its CRS, by GDAL's geotransform, whose origin is a pixel's corner."""

    crs_from_corner: Array

    def to_crs(self, pixels: Array) -> Array:
        return apply(self.crs_from_corner, pixels + 0.5)

    def from_crs(self, points: Array) -> Array:
        return apply(np.linalg.inv(self.crs_from_corner), points) - 0.5

    def starting_at(self, pixel: Array) -> "Grid":
        return Grid(self.crs_from_corner @ shift(*pixel))


class ControlPoints:
    """The same by ground control points (N x 4: column, row, x, y), with the polynomial that GDAL would fit."""

    def __init__(self, points: Array) -> None:
        self.points = points
        self._middle, self._spread = points.mean(axis=0), points.std(axis=0)
        unit = (points - self._middle) / self._spread
        self._degree = 2
        if np.linalg.matrix_rank(self._terms(unit[:, :2]), 1e-3) < 6:  # too few points, or only two rows of them
            self._degree = 1
        self._forward = np.linalg.lstsq(self._terms(unit[:, :2]), unit[:, 2:])[0]
        self._backward = np.linalg.lstsq(self._terms(unit[:, 2:]), unit[:, :2])[0]

    def to_crs(self, pixels: Array) -> Array:
        unit = (pixels + 0.5 - self._middle[:2]) / self._spread[:2]
        return self._terms(unit) @ self._forward * self._spread[2:] + self._middle[2:]

    def from_crs(self, points: Array) -> Array:
        def estimate(at: Array) -> Array:
            unit = (at - self._middle[2:]) / self._spread[2:]
            return self._terms(unit) @ self._backward * self._spread[:2] + self._middle[:2] - 0.5

        first = estimate(points)  # the two polynomials are not quite inverses, so correct for the round trip
        return 2 * first - estimate(self.to_crs(first))

    def starting_at(self, pixel: Array) -> "ControlPoints":
        return ControlPoints(self.points - [*pixel, 0, 0])

    def _terms(self, points: Array) -> Array:
        x, y = points[..., 0], points[..., 1]
        return np.stack([x**i * y**j for i in range(3) for j in range(3) if i + j <= self._degree], axis=-1)


class Georeference:
    """A raster's place on the Earth."""

    def __init__(self, crs_wkt: str, grid: Grid | ControlPoints, size: tuple[int, int]) -> None:
        self.crs_wkt, self.grid = crs_wkt, grid
        self.error_m = 0.0  # one sigma that the datum shift and the control points add
        self._transformer = _to_degrees(crs_wkt)
        self._middle_lon = float(self.lon_lat(np.array(size) / 2)[0])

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
