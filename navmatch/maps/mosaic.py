"""Rasters that touch, of any CRS, seen as one sheet on the grid of the finest."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from navmatch.core.clock import Clock
from navmatch.core.geo import Georeference, Grid, wrap_lon
from navmatch.core.geometry import bounds, box_corners, grid, shift, zoom
from navmatch.core.types import Array
from navmatch.imagery.pixels import usable_range
from navmatch.maps.cache import Cache
from navmatch.maps.raster import RasterSheet
from navmatch.maps.sheet import Box, Sheet

TOUCH_PX = 8
MAX_GSD_RATIO = 4.5  # rasters that differ more stay apart, as layers


def _place(sheet: Sheet) -> Georeference:
    assert sheet.georeference
    return sheet.georeference


def join(rasters: Sequence[RasterSheet], pixels: Cache) -> list[Sheet]:
    """Group georeferenced rasters into sheets."""
    gsds_m = np.array([_place(raster).gsd_m(np.array(raster.size) / 2) for raster in rasters])
    boxes = np.array([_lon_lat_box(raster) for raster in rasters])
    middles, halves = boxes.mean(axis=1), (boxes[:, 1] - boxes[:, 0]) / 2
    free = np.ones(len(rasters), bool)
    sheets: list[Sheet] = []
    for first in np.argsort(np.round(np.log(gsds_m), 1), kind="stable"):
        if not free[first]:
            continue
        free[first], group = False, [first]
        for member in group:  # grows while it is walked
            apart = np.abs(wrap_lon(middles - middles[member]))
            touching = free & (apart < halves + halves[member]).all(axis=1) & (gsds_m < MAX_GSD_RATIO * gsds_m[first])
            free &= ~touching
            group += np.flatnonzero(touching).tolist()
        members = [rasters[index] for index in sorted(group, key=lambda index: round(np.log(gsds_m[index]), 1))]
        sheets.append(members[0] if len(members) == 1 else Mosaic(members, pixels))
    return sheets


def _lon_lat_box(raster: Sheet) -> Array:
    padded = raster.size[0] + 2 * TOUCH_PX, raster.size[1] + 2 * TOUCH_PX
    points = _place(raster).lon_lat(grid(padded, 3) - TOUCH_PX)
    points = points[np.isfinite(points).all(axis=1)]
    points[:, 0] = wrap_lon(points[:, 0], points[len(points) // 2, 0])
    return bounds(points)


class Mosaic(Sheet):
    """Where members overlap, the earlier one shows."""

    def __init__(self, members: Sequence[RasterSheet], pixels: Cache) -> None:
        self._members = members
        first = _place(next((member for member in members if isinstance(_place(member).grid, Grid)), members[0]))
        boxes = np.array([bounds(first.pixels(_place(member).lon_lat(grid(member.size, 3)))) for member in members])
        boxes = np.round(boxes + 0.5)
        origin = boxes[:, 0].min(axis=0)
        size = tuple((boxes[:, 1].max(axis=0) - origin).astype(int).tolist())
        super().__init__(
            members[0].path, size, Georeference(first.crs_wkt, first.grid.starting_at(origin), size), pixels
        )
        self.data_boxes = boxes - origin

    def read(self, box: Box, shrink: int) -> Array:
        left, top, right, bottom = box
        size, sheet_from_view = (right - left, bottom - top), zoom(shrink) @ shift(left, top)
        image = np.full(size[::-1], np.nan, np.float32)
        box_px = np.reshape(box, (2, 2)) * shrink
        for index in self.parts_in(box_px):
            member = self._members[index]
            member_from_sheet = self._member_from_sheet(member, np.clip(self.data_boxes[index], *box_px))
            picture = member.render(member_from_sheet @ sheet_from_view, size, Clock())
            low, span = self._ranges.get(member.dtype, (0.0, 1.0))
            np.copyto(image, (picture.with_nan() - low) / span, where=np.isnan(image))
        return image

    def file_at(self, pixel: Array, reach_px: float) -> tuple[Path, Array]:
        outside = np.maximum(self.data_boxes[:, 0] - pixel, pixel - self.data_boxes[:, 1]).max(axis=1)
        member = self._members[int(np.maximum(outside, 0).argmin())]
        return member.path, self._member_from_sheet(member, pixel + np.array([[-reach_px], [reach_px]]))

    def _member_from_sheet(self, member: Sheet, box_px: Array) -> Array:
        """Over a small box, a homography follows a change of projection to far less than a pixel."""
        origin = box_px[0]
        ours = box_corners(np.array([[0, 0], np.maximum(box_px[1] - origin, 16)]))
        theirs = _place(member).pixels(_place(self).lon_lat(ours + origin))
        local = cv2.getPerspectiveTransform(ours.astype(np.float32), (theirs - theirs[0]).astype(np.float32))
        return shift(*theirs[0]) @ local @ shift(*-origin)

    @cached_property
    def _ranges(self) -> dict[str, tuple[float, float]]:
        """The black and the span of each type of pixel, where types are mixed and would meet in a cliff."""
        examples = {member.dtype: member for member in reversed(self._members)}
        ranges = {}
        for dtype, member in examples.items() if len(examples) > 1 else ():
            width, height = member.size
            middle = max(0, width // 2 - 512), max(0, height // 2 - 512)
            low, high = usable_range(
                member.read((*middle, min(width, middle[0] + 1024), min(height, middle[1] + 1024)), 1)
            )
            ranges[dtype] = low, high - low or 1.0
        return ranges
