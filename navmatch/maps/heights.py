"""One file of ground heights: their unit, what they are above, and their values in metres."""

import re
from pathlib import Path

import numpy as np
import pyproj
import rasterio
from rasterio.io import DatasetReader
from rasterio.windows import Window

from navmatch.core.datum import Operations
from navmatch.core.errors import InputError
from navmatch.core.geo import Georeference
from navmatch.core.types import Array, Size
from navmatch.io.rasters import open_raster, public_name, reading
from navmatch.maps.header import georeference_of, raster_identity
from navmatch.maps.manifest import Datum
from navmatch.maps.sheet import Box

HEIGHTS_M = -500, 9000  # anything else is nodata that nobody tagged
MAX_WINDOW_PX = 512
FOOT = "(ft|foot|feet)"
METRE = "(meter|metre)s?"
ABOVE = "(asl|amsl|msl|above(mean)?sealevel)?"
# Patterns of a unit's name, once that is in lower case and has only letters.
UNITS_M = {
    f"(m|{METRE}){ABOVE}": 1.0,
    f"dm|deci{METRE}": 0.1,
    f"cm|centi{METRE}": 0.01,
    f"mm|milli{METRE}": 0.001,
    f"km|kilo{METRE}": 1000.0,
    f"(international|intl)?{FOOT}(international|intl)?{ABOVE}": 0.3048,
    f"(us|ussurvey|survey){FOOT}|{FOOT}(us|ussurvey|survey)|usft|sft": 1200 / 3937,
}
NO_UNIT = ("", "unknown", "unspecified", "none")
UNIT_TAGS = ("unit", "units", "vertical_unit", "vertical_units", "z_unit", "z_units", "zunits", "elevation_units")
SET_UNIT = "set it with `gdal_edit -units m` or `-units ft`"


class Heights:
    """An open elevation file. A library's tiles come with their georeferencing, and are in metres."""

    def __init__(self, path: Path, operations: Operations, georeference: Georeference | None = None) -> None:
        self.path = path
        name = public_name(path)
        with rasterio.Env(GTIFF_REPORT_COMPD_CS=True):  # else GDAL hides the vertical CRS of an older GeoTIFF
            self.dataset = open_raster(path)
        self.size: Size = self.dataset.width, self.dataset.height
        found = georeference or georeference_of(self.dataset, name, operations)
        if found is None:
            raise InputError(f"{name}: an elevation model needs georeferencing")
        if self.dataset.count > 2:
            raise InputError(f"{name}: has {self.dataset.count} bands, and an elevation model has one")
        self.georeference = found
        crs = pyproj.CRS.from_wkt((self.dataset.crs or self.dataset.gcps[1]).to_wkt(version="WKT2_2019"))
        self.datum = _datum(self.dataset, crs)
        self._unit_m = 1.0 if georeference else _unit_m(self.dataset, crs, name)

    def at(self, lon_lat: Array) -> Array:
        """Metres at points (N x 2); NaN in holes and off the file."""
        size = np.array(self.size)
        pixels = self.georeference.pixels(lon_lat)
        inside = ((pixels > -0.501) & (pixels < size - 0.499)).all(axis=1)
        heights = np.full(len(pixels), np.nan)
        if inside.any():
            low = np.clip(np.floor(pixels[inside].min(axis=0)), 0, np.maximum(size - 2, 0)).astype(int)
            high = np.minimum(np.maximum(np.floor(pixels[inside].max(axis=0)), 0) + 2, size).astype(int)
            shrunk = np.minimum(high - low, MAX_WINDOW_PX)
            values = self.read(tuple(np.r_[low, high].tolist()), tuple(shrunk.tolist()))
            heights[inside] = _bilinear(values, (pixels[inside] - low + 0.5) * shrunk / (high - low) - 0.5)
        return heights

    def read(self, box: Box, size: Size) -> Array:
        left, top, right, bottom = box
        window = Window(left, top, right - left, bottom - top)
        with reading(self.path):
            stored = self.dataset.read(1, window=window, out_shape=size[::-1], masked=True)
        values = stored.astype(float).filled(np.nan) * self.dataset.scales[0] + self.dataset.offsets[0]
        values *= self._unit_m
        values[~((values > HEIGHTS_M[0]) & (values < HEIGHTS_M[1]))] = np.nan
        return values

    def identity(self) -> str:
        return raster_identity(self.dataset, self.path)


def _bilinear(values: Array, points: Array) -> Array:
    """Slopes run on over the outer half pixel, so that two tiles meet without a step."""
    last = np.array(values.shape[::-1]) - 1
    first = np.clip(np.floor(points), 0, np.maximum(last - 1, 0)).astype(int)
    left, top = first.T
    right, bottom = np.minimum(first + 1, last).T
    across, down = (points - first).T
    upper = values[top, left] * (1 - across) + values[top, right] * across
    lower = values[bottom, left] * (1 - across) + values[bottom, right] * across
    return upper * (1 - down) + lower * down


def _unit_m(dataset: DatasetReader, crs: pyproj.CRS, name: Path) -> float:
    """By the band's unit or the vertical CRS. With neither, heights are metres unless the CRS gives reason to doubt."""
    band_unit_m = _band_unit_m(dataset, name)
    vertical = next((axis for axis in crs.axis_info if axis.direction in ("up", "down")), None)
    if vertical is None:
        if band_unit_m is None and "foot" in crs.axis_info[0].unit_name.lower():
            raise InputError(f"{name}: is laid out in feet, and names no unit of height; {SET_UNIT}")
        return band_unit_m or 1.0
    if vertical.direction == "down":
        raise InputError(f"{name}: holds depths, not heights")
    crs_unit_m = float(vertical.unit_conversion_factor)
    if band_unit_m is None:
        return crs_unit_m
    # Centimetres under a CRS in metres are a usual way to store whole numbers. Metres under one in feet are a mistake.
    if crs_unit_m != 1 and abs(band_unit_m / crs_unit_m - 1) > 0.01:
        raise InputError(f"{name}: its band's unit is not its vertical CRS's ({vertical.unit_name}); correct one")
    return band_unit_m


def _band_unit_m(dataset: DatasetReader, name: Path) -> float | None:
    tagged = [text for key, text in dataset.tags(1).items() if key.lower() in UNIT_TAGS]
    tagged += [text for key, text in dataset.tags().items() if key.lower() in UNIT_TAGS[2:]]
    for unit in (dataset.units[0] or "", *tagged):
        letters = re.sub(r"[\W_]", "", unit.lower())
        if letters in NO_UNIT:
            continue
        for pattern, unit_m in UNITS_M.items():
            if re.fullmatch(pattern, letters):
                return unit_m
        raise InputError(f"{name}: its heights are in {unit!r}, which is not a known unit of length; {SET_UNIT}")
    return None


def _datum(dataset: DatasetReader, crs: pyproj.CRS) -> Datum:
    if dataset.driver in ("SRTMHGT", "DTED"):  # by those formats' definitions
        return "sea level"
    if not any(axis.direction == "up" for axis in crs.axis_info):
        return "unknown"
    if not crs.is_compound:
        return "ellipsoid"
    vertical = crs.sub_crs_list[-1]
    datum_name = vertical.datum.name.lower() if vertical.datum else "unknown"
    if "ellipsoid" in f"{vertical.name.lower()} {datum_name}":
        return "ellipsoid"
    if re.search("unknown|unnamed|local|arbitrary|not specified", datum_name) and "geoidgrids" not in datum_name:
        return "unknown"
    return "sea level"
