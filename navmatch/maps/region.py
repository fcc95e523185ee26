"""The part of the Earth that a library is cut to: areas, and corridors around routes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.errors import ShapelyError

from navmatch.core.errors import InputError
from navmatch.core.geo import Georeference, offsets_m, wrap_lon
from navmatch.core.geometry import grid
from navmatch.core.types import Array, Size
from navmatch.io.text import read_json

METRES_PER_DEGREE = 111_000
CELL_PX = 32


class Region:
    """Lines and points are widened by `corridor_m` to each side; polygons count as they are."""

    def __init__(self, path: Path, corridor_m: float) -> None:
        self._corridor_m = corridor_m
        try:
            with np.errstate(invalid="ignore"):  # NaN is refused below
                shapes = [shapely.force_2d(shapely.geometry.shape(each)) for each in _geometries(read_json(path))]
            self._shapes = [part for shape in shapes for part in shapely.get_parts(shape) if not part.is_empty]
        except (
            ShapelyError,
            LookupError,
            TypeError,
            ValueError,
            AttributeError,
            OverflowError,
            RecursionError,
        ) as error:
            raise InputError(f"{path}: not GeoJSON with points, lines or polygons") from error
        if not self._shapes:
            raise InputError(f"{path}: holds no points, lines or polygons")
        if not (np.abs(shapely.get_coordinates(self._shapes)) <= (360, 90)).all():
            raise InputError(
                f"{path}: its coordinates are not degrees of longitude, then latitude, as GeoJSON requires"
            )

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

    def _local(self, shape: Any, origin: Array, reach_m: float) -> Any:
        """The shape's part near `origin`, in metres east and north of it."""

        def unwrapped(points: Array) -> Array:
            lons = np.unwrap(points[:, 0], period=360)
            return np.column_stack([lons + wrap_lon(lons.mean(), origin[0]) - lons.mean(), points[:, 1]])

        reach_deg = 1.1 * reach_m / METRES_PER_DEGREE
        across_deg = reach_deg / max(1e-3, np.cos(np.radians(min(90, abs(origin[1]) + reach_deg))))
        window = shapely.box(
            origin[0] - across_deg, origin[1] - reach_deg, origin[0] + across_deg, origin[1] + reach_deg
        )
        part = shapely.make_valid(shapely.transform(shape, unwrapped)).intersection(window)
        if part.is_empty:
            return part
        part = shapely.transform(shapely.segmentize(part, reach_deg / 8), lambda points: offsets_m(origin, points))
        return part.buffer(0 if shape.geom_type == "Polygon" else self._corridor_m)


def _geometries(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if node["type"] in ("FeatureCollection", "GeometryCollection"):
        for child in node.get("features") or node.get("geometries") or ():
            yield from _geometries(child)
    elif node["type"] == "Feature":
        yield from _geometries(node["geometry"]) if node["geometry"] else ()
    else:
        yield node
