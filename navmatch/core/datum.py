"""The one PROJ operation that takes a map's coordinates to WGS84, and how far it may be off.

Left to itself, PROJ picks an operation point by point. Where it knows none, it shifts by nothing, which puts a map
on an old datum hundreds of metres off.
"""

import math
import re
import warnings
from dataclasses import dataclass
from functools import lru_cache

import pyproj
from pyproj.transformer import AreaOfInterest, TransformerGroup

WGS84_RADIUS_M = 6_378_137
WGS84_INVERSE_FLATTENING = 298.257223563
# For shifts that come with no accuracy. These are usual accuracies of their kinds in the EPSG registry.
NO_SHIFT_ERROR_M = 2.0
SEVEN_PARAMETER_ERROR_M = 3.0
THREE_PARAMETER_ERROR_M = 10.0
# Datums in the same global frame as WGS84. PROJ has no operation for some, and misses others under a file's spelling.
EARTH_CENTRED = re.compile(r"china.?2000|cgcs|etr[sf]|euref|itr[sf]|terrestrial.reference|sirgas|sweref", re.IGNORECASE)


class UnknownDatumError(ValueError):
    """Nothing relates a CRS to WGS84 at the map's place. The message follows a file's name."""


@dataclass(frozen=True)
class Operation:
    """Longitudes run on past 180, so that a map across the antimeridian stays in one piece."""

    transformer: pyproj.Transformer
    error_m: float = 0.0
    bounds_deg: tuple[float, float, float, float] = (-180, -90, 180, 90)  # west, south, east, north

    def serves(self, lon: float, lat: float) -> bool:
        west, south, east, north = self.bounds_deg
        width = east - west if east > west else east - west + 360
        return south <= lat <= north and (lon - west) % 360 <= width


class Operations:
    """Those of one map. Its files share an operation for as far as that serves, so that they meet without a step."""

    def __init__(self) -> None:
        self._chosen: dict[str, list[Operation]] = {}

    def at(self, crs_wkt: str, x: float, y: float) -> Operation:
        """The most accurate operation that is installed, for a map around this point of its CRS."""
        crs, rough = _parsed(crs_wkt)
        if _is_on_wgs84(crs_wkt):
            return Operation(rough)
        lon, lat = rough.transform(x, y)
        if not (math.isfinite(lon) and abs(lat) <= 90):
            return Operation(rough)  # the caller finds that the map is not on the Earth
        chosen = self._chosen.setdefault(crs_wkt, [])
        for operation in chosen:
            if operation.serves(lon, lat):
                return operation
        chosen.append(_choose(crs, rough, (lon + 180) % 360 - 180, lat))
        return chosen[-1]


@lru_cache(maxsize=64)
def _parsed(crs_wkt: str) -> tuple[pyproj.CRS, pyproj.Transformer]:
    """The horizontal part of a CRS, and PROJ's own choice of operation for it."""
    crs = pyproj.CRS.from_wkt(crs_wkt)
    if len(crs.axis_info) > 2:
        crs = crs.to_2d()
    return crs, pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True, force_over=True)


@lru_cache(maxsize=64)
def _is_on_wgs84(crs_wkt: str) -> bool:
    return _datum_name(_parsed(crs_wkt)[0]).startswith("World Geodetic System 1984")


def _choose(crs: pyproj.CRS, rough: pyproj.Transformer, lon: float, lat: float) -> Operation:
    if crs.is_bound and (error_m := _stated_shift_error_m(crs)) is not None:
        return Operation(rough, error_m)
    if crs.is_bound and crs.source_crs:
        crs = crs.source_crs
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a better one needs a grid file; this one's accuracy is counted
        place = AreaOfInterest(lon, lat, lon, lat)
        group = TransformerGroup(crs, "EPSG:4326", always_xy=True, area_of_interest=place, allow_ballpark=False)
    if rated := [transformer for transformer in group.transformers if transformer.accuracy >= 0]:
        best = min(rated, key=lambda transformer: transformer.accuracy)
        # A group's own transformers wrap longitudes, and threads cannot share them.
        transformer = pyproj.Transformer.from_pipeline(best.definition.replace("proj=pipeline", "proj=pipeline over"))
        if best.area_of_use:
            return Operation(transformer, best.accuracy, best.area_of_use.bounds)
        return Operation(transformer, best.accuracy)
    if _is_earth_centred(crs):
        return Operation(rough, NO_SHIFT_ERROR_M)
    raise UnknownDatumError(_how_to_mend(crs, group))


def _stated_shift_error_m(crs: pyproj.CRS) -> float | None:
    """The error of the shift that a file carries itself. None where that is only a placeholder of zeros."""
    assert crs.coordinate_operation
    shift = list(crs.coordinate_operation.towgs84)
    if any(shift[3:]):
        return SEVEN_PARAMETER_ERROR_M
    if any(shift):
        return THREE_PARAMETER_ERROR_M
    if crs.ellipsoid and crs.ellipsoid.semi_major_metre == WGS84_RADIUS_M:
        return NO_SHIFT_ERROR_M
    return None


def _is_earth_centred(crs: pyproj.CRS) -> bool:
    """WGS84's ellipsoid is enough. GRS 1980 is not: Greece's and Israel's datums use it, and lie far off."""
    if crs.ellipsoid is None or crs.ellipsoid.semi_major_metre != WGS84_RADIUS_M:
        return False
    is_wgs84s = abs(crs.ellipsoid.inverse_flattening - WGS84_INVERSE_FLATTENING) < 1e-7
    return is_wgs84s or EARTH_CENTRED.search(_datum_name(crs)) is not None


def _datum_name(crs: pyproj.CRS) -> str:
    return crs.datum.name if crs.datum else "unknown"


def _how_to_mend(crs: pyproj.CRS, group: TransformerGroup) -> str:
    datum, risk = _datum_name(crs), "so positions could be hundreds of metres off"
    grids = [grid.short_name for operation in group.unavailable_operations for grid in operation.grids]
    if grids:
        return f"its datum, {datum}, needs the grid {grids[0]}, {risk}; install it with `pyproj sync --file {grids[0]}`"
    if any(word in datum.lower() for word in ("unknown", "not specified", "not_specified", "unnamed")):
        return f"its CRS names no datum, {risk}; give it its full CRS with `gdal_edit -a_srs EPSG:CODE`"
    return (
        f"no shift from its datum, {datum}, to WGS84 is known at this place, {risk}; "
        "give it the right CRS, or one with your own +towgs84 shift, with `gdal_edit -a_srs`"
    )
