"""Matching happens on a plane: metres east (x) and south (y), whatever the map's projection.

A sheet is cut into zones, small enough for one affine transform to be true in each.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from navmatch.core.clock import Clock
from navmatch.core.geometry import apply, bounds, box_corners, shift
from navmatch.core.types import Array, Size
from navmatch.imagery.pixels import Picture
from navmatch.maps.sheet import Sheet

ZONE_M = 100_000
MIN_ZONE_PX = 256


@dataclass(frozen=True, eq=False)
class Plane:
    """One zone of a sheet. Without georeferencing, a pixel stands for a metre and the map's top for north."""

    sheet: Sheet
    zone: tuple[int, int]
    zone_px: Array  # 2 x 2: the zone's least and greatest corner
    plane_from_map: Array
    map_from_plane: Array
    gsd_m: float

    def box_m(self, box_px: Array) -> Array:
        """The least and greatest corner of boxes of shape (..., 2, 2), given by pixels' outer corners."""
        return bounds(apply(self.plane_from_map, box_corners(box_px) - 0.5))

    @cached_property
    def sheet_box_m(self) -> Array:
        return self.box_m(np.array([(0, 0), self.sheet.size]))

    @cached_property
    def data_boxes_m(self) -> Array:
        return self.box_m(self.sheet.data_boxes)

    @cached_property
    def middle_lon_lat(self) -> Array:
        return self.lon_lat(self.box_m(self.zone_px).mean(axis=0))

    def lon_lat(self, points_m: Array) -> Array:
        assert self.sheet.georeference
        return self.sheet.georeference.lon_lat(apply(self.map_from_plane, points_m))

    def points_m(self, lon_lat: Array) -> Array:
        assert self.sheet.georeference
        return apply(self.plane_from_map, self.sheet.georeference.pixels(lon_lat))

    def from_other(self, other: "Plane", points_m: Array) -> Array:
        return points_m if other is self else self.points_m(other.lon_lat(points_m))

    def render(self, plane_from_view: Array, size: Size, clock: Clock) -> Picture:
        return self.sheet.render(self.map_from_plane @ plane_from_view, size, clock)


def planes_of(sheet: Sheet) -> Iterator[Plane]:
    size = np.array(sheet.size)
    counts = np.ones(2, int)
    if sheet.georeference:
        gsd_m = sheet.georeference.gsd_m(size / 2)
        counts = np.ceil(size / max(ZONE_M / gsd_m, MIN_ZONE_PX)).astype(int)
    for column, row in np.ndindex(*counts):
        zone_px = np.array([(column, row), (column + 1, row + 1)]) * size / counts
        if sheet.parts_in(zone_px).size and (plane := _plane(sheet, (column, row), zone_px)):
            yield plane


def _plane(sheet: Sheet, zone: tuple[int, int], zone_px: Array) -> Plane | None:
    """None where the zone's middle is not on the Earth."""
    linear = np.eye(3)
    if sheet.georeference:
        east_north = sheet.georeference.metres_from_pixels(zone_px.mean(axis=0) - 0.5)
        linear[:2, :2] = east_north * [[1], [-1]]
    if not np.isfinite(linear).all():
        return None
    pixel_m2 = abs(np.linalg.det(linear))
    if pixel_m2 == 0:
        return None
    at_origin = linear @ shift(*-zone_px[0])
    least_m = apply(at_origin, box_corners(zone_px) - 0.5).min(axis=0)
    plane_from_map = shift(*-least_m) @ at_origin
    return Plane(sheet, zone, zone_px, plane_from_map, np.linalg.inv(plane_from_map), math.sqrt(pixel_m2))
