"""The part of the Earth that a library is cut to: areas, and corridors around routes."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.errors import ShapelyError

from navmatch.core.errors import InputError
from navmatch.core.geo import Georeference, offsets_m, wrap_lon
from navmatch.core.geometry import grid
from navmatch.core.types import Array, Size
from navmatch.io.text import read_json, read_text
from navmatch.maps import plans

METRES_PER_DEGREE = 111_000
CELL_PX = 32
STRAIGHT_DEG = 0.02  # a line this short is straight in any projection
MALFORMED = (ShapelyError, LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)


class Region:
    """Lines and points are widened by `corridor_m` to each side; polygons count as they are."""

    def __init__(self, shapes: Sequence[Any], corridor_m: float) -> None:
        self._shapes = shapes
        self._corridor_m = corridor_m
        self.start_lon_lat: Array = shapely.get_coordinates(shapes[0])[0]

    @classmethod
    def around(cls, lat: float, lon: float, radius_m: float) -> "Region":
        return cls([shapely.Point(lon, lat)], radius_m)

    def __repr__(self) -> str:
        return repr((self._corridor_m, [shape.wkt for shape in self._shapes]))

    def mask(self, georeference: Georeference, size: Size) -> Array | None:
        """Which pixels of a raster lie in the region, rounded outward to whole cells. None if none does."""
        origin = georeference.lon_lat(np.array(size) / 2)
        radius_m = np.hypot(*offsets_m(origin, georeference.lon_lat(grid(size, 2))).T).max()
        slack_m = CELL_PX * georeference.gsd_m(np.array(size) / 2)
        parts = [self._local(shape, origin, radius_m + self._corridor_m + slack_m) for shape in self._shapes]
        if (near := shapely.union_all(parts)).is_empty:
            return None
        ys, xs = np.mgrid[0 : size[1] : CELL_PX, 0 : size[0] : CELL_PX] + CELL_PX / 2
        points_m = offsets_m(origin, georeference.lon_lat(np.dstack([xs, ys])))
        cells = shapely.contains_xy(near.buffer(slack_m), points_m[..., 0], points_m[..., 1])
        return cells.repeat(CELL_PX, 0).repeat(CELL_PX, 1)[: size[1], : size[0]] if cells.any() else None

    def outline_px(self, georeference: Georeference) -> Any:
        """The whole region as one shape, in a raster's pixels. Empty where the projection does not reach it."""
        parts = []
        for shape in self._shapes:
            whole = shapely.make_valid(shapely.transform(shape, partial(_unwrapped, around=self.start_lon_lat[0])))
            part = shapely.transform(shapely.segmentize(whole, STRAIGHT_DEG), georeference.pixels)
            points = shapely.get_coordinates(part)
            if not np.isfinite(points).all():
                continue
            if shape.geom_type != "Polygon":
                steps = [georeference.metres_from_pixels(point) for point in points[:: 1 + len(points) // 16]]
                least_step_m = np.linalg.svd(np.nan_to_num(steps), compute_uv=False).min()
                part = part.buffer(self._corridor_m / max(least_step_m, 1e-3))  # a pole has no scale
            parts.append(shapely.make_valid(part))
        return shapely.union_all(parts)

    def _local(self, shape: Any, origin: Array, reach_m: float) -> Any:
        """The shape's part near `origin`, in metres east and north of it."""
        lon, lat = origin.tolist()
        reach_deg = 1.1 * reach_m / METRES_PER_DEGREE
        across_deg = reach_deg / max(1e-3, np.cos(np.radians(min(90, abs(lat) + reach_deg))))
        window = shapely.box(lon - across_deg, lat - reach_deg, lon + across_deg, lat + reach_deg)
        part = shapely.make_valid(shapely.transform(shape, partial(_unwrapped, around=lon))).intersection(window)
        if part.is_empty:
            return part
        part = shapely.transform(shapely.segmentize(part, reach_deg / 8), partial(offsets_m, origin))
        return part.buffer(0 if shape.geom_type == "Polygon" else self._corridor_m)


def _unwrapped(points: Array, around: float) -> Array:
    """Longitudes with no jump at the antimeridian, as near to `around` as whole turns bring them."""
    lons = np.unwrap(points[:, 0], period=360)
    return np.column_stack([lons + wrap_lon(lons.mean(), around) - lons.mean(), points[:, 1]])


def read_region(path: Path, corridor_m: float) -> Region:
    """From GeoJSON, a QGroundControl plan, or Mission Planner's waypoints or polygon."""
    try:
        with np.errstate(invalid="ignore"):  # NaN is refused below
            shapes = [shapely.force_2d(shapely.geometry.shape(each)) for each in _geometries_in(path)]
        parts = [part for shape in shapes for part in shapely.get_parts(shape) if not part.is_empty]
    except MALFORMED as error:
        raise InputError(f"{path}: not GeoJSON with points, lines or polygons, nor a mission plan") from error
    if not parts:
        raise InputError(f"{path}: holds no points, lines or polygons")
    if not (np.abs(shapely.get_coordinates(parts)) <= (360, 90)).all():
        raise InputError(f"{path}: its coordinates are not degrees; GeoJSON has the longitude first, and plans last")
    return Region(parts, corridor_m)


def _geometries_in(path: Path) -> list[plans.Geometry]:
    text = read_text(path)
    try:
        if plans.is_waypoint_list(text):
            return plans.waypoint_geometries(text)
        if plans.is_polygon_file(text) or path.suffix.lower() == ".poly":
            return plans.polygon_geometries(text)
        if text.lstrip().startswith("{") and (content := read_json(path)).get("fileType") == "Plan":
            return plans.plan_geometries(content)
    except ValueError as error:
        raise InputError(f"{path}: the plan cannot be read: {error}") from error
    return list(_geojson_geometries(read_json(path)))


def _geojson_geometries(node: dict[str, Any]) -> Iterator[plans.Geometry]:
    if node["type"] in ("FeatureCollection", "GeometryCollection"):
        for child in node.get("features") or node.get("geometries") or ():
            yield from _geojson_geometries(child)
    elif node["type"] != "Feature":
        yield node
    elif node["geometry"]:
        yield from _geojson_geometries(node["geometry"])
