"""Rasters that touch, of any CRS, seen as one sheet on the grid of the finest."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from navmatch.core.clock import Clock
from navmatch.core.geo import Georeference, Grid, wrap_lon
from navmatch.core.geometry import bounds, box_corners, grid, shift, zoom
from navmatch.core.types import Array
from navmatch.imagery.pixels import usable_range
from navmatch.maps.cache import Cache
from navmatch.maps.header import lon_lat_box
from navmatch.maps.sheet import Box, Part, Sheet, no_data, touching

TOUCH_PX = 8
MAX_GSD_RATIO = 4.5  # rasters that differ more stay apart, as layers
SAMPLE_PX = 1024


def place_of(sheet: Sheet) -> Georeference:
    assert sheet.georeference
    return sheet.georeference


def join(parts: Sequence[Part], pixels: Cache) -> list[Sheet]:
    """Group georeferenced parts into sheets."""
    if len(parts) == 1:
        return list(parts)
    gsds_m = np.array([place_of(part).gsd_m(np.array(part.size) / 2) for part in parts])
    coarseness = np.round(np.log(gsds_m), 1)  # rounded, so that parts of one resolution keep their order
    boxes = np.array([lon_lat_box(place_of(part), part.size, TOUCH_PX) for part in parts])
    middles = boxes.mean(axis=1)
    halves = (boxes[:, 1] - boxes[:, 0]) / 2
    free = np.ones(len(parts), bool)
    sheets: list[Sheet] = []
    for first in np.argsort(coarseness, kind="stable"):
        if not free[first]:
            continue
        free[first] = False
        group = [first]
        alike = gsds_m < MAX_GSD_RATIO * gsds_m[first]
        for member in group:  # grows while it is walked
            apart = np.abs(wrap_lon(middles - middles[member]))
            joining = free & alike & (apart < halves + halves[member]).all(axis=1)
            free &= ~joining
            group += np.flatnonzero(joining).tolist()
        members = [parts[index] for index in sorted(group, key=lambda index: coarseness[index])]
        sheets.append(members[0] if len(members) == 1 else Mosaic(members, pixels))
    return sheets


class Mosaic(Sheet):
    """Where members overlap, the earlier one shows. Its error is that of its worst member."""

    def __init__(self, members: Sequence[Part], pixels: Cache) -> None:
        places = [place_of(member) for member in members]
        first = next((place for place in places if isinstance(place.grid, Grid)), places[0])
        boxes_of = [_boxes_on(first, member) for member in members]
        boxes = np.concatenate(boxes_of)
        origin = boxes[:, 0].min(axis=0)
        size = tuple((boxes[:, 1].max(axis=0) - origin).astype(int).tolist())
        georeference = first.window(origin, size)
        georeference.error_m = max(place.error_m for place in places)
        super().__init__(members[0].path, size, georeference, pixels)
        self.data_boxes = boxes - origin
        self.file_count = sum(member.file_count for member in members)
        self._members = members
        self._owners = np.repeat(np.arange(len(members)), [len(each) for each in boxes_of])  # of each data box
        self._ranges: dict[str, tuple[float, float]] = {}
        self._is_mixed = len({member.dtype for member in members}) > 1

    def read(self, box: Box, shrink: int, clock: Clock) -> Array:
        image = no_data(box)
        size = image.shape[1], image.shape[0]
        sheet_from_view = zoom(shrink) @ shift(*box[:2])
        box_px = np.reshape(box, (2, 2)) * shrink
        touched = touching(self.data_boxes, box_px)
        for owner in np.unique(self._owners[touched]):
            member = self._members[owner]
            covered = bounds(self.data_boxes[touched[self._owners[touched] == owner]].reshape(-1, 2))
            member_from_sheet = self._member_from_sheet(member, np.clip(covered, *box_px))
            pixels = member.render(member_from_sheet @ sheet_from_view, size, clock).with_nan()
            if self._is_mixed:
                black, span = self._range(member.dtype, clock)
                pixels = (pixels - black) / span
            np.copyto(image, pixels, where=np.isnan(image))
        return image

    def file_at(self, pixel: Array, reach_px: float) -> tuple[Path, Array]:
        outside = np.maximum(self.data_boxes[:, 0] - pixel, pixel - self.data_boxes[:, 1]).max(axis=1)
        member = self._members[self._owners[np.maximum(outside, 0).argmin()]]
        member_from_sheet = self._member_from_sheet(member, pixel + np.array([[-reach_px], [reach_px]]))
        file, file_from_member = member.file_at(place_of(member).pixels(place_of(self).lon_lat(pixel)), reach_px)
        return file, file_from_member @ member_from_sheet

    def georeference_of(self, file: Path) -> Georeference | None:
        return next(filter(None, (member.georeference_of(file) for member in self._members)), None)

    def _member_from_sheet(self, member: Sheet, box_px: Array) -> Array:
        """Over a small box, a homography follows a change of projection to far less than a pixel."""
        origin = box_px[0]
        ours = box_corners(np.array([[0, 0], np.maximum(box_px[1] - origin, 16)]))
        theirs = place_of(member).pixels(place_of(self).lon_lat(ours + origin))
        local = cv2.getPerspectiveTransform(ours.astype(np.float32), (theirs - theirs[0]).astype(np.float32))
        return shift(*theirs[0]) @ local @ shift(*-origin)

    def _range(self, dtype: str, clock: Clock) -> tuple[float, float]:
        """The black and the span of one type of pixel. Mixed types would otherwise meet in a cliff."""
        if dtype not in self._ranges:
            example = next(member for member in self._members if member.dtype == dtype)
            start = np.maximum(example.data_boxes[0].mean(axis=0) - SAMPLE_PX / 2, 0).astype(int)
            left, top, right, bottom = np.r_[start, np.minimum(start + SAMPLE_PX, example.size)].tolist()
            black, white = usable_range(example.window((left, top, right, bottom), 1, clock))
            self._ranges[dtype] = black, (white - black) or 1.0
        return self._ranges[dtype]


def _boxes_on(georeference: Georeference, member: Sheet) -> Array:
    """A member's data boxes, in the pixels of another grid."""
    shares = grid((1, 1), 3) + 0.5  # of a box's sides: its corners, and the middles that a projection may bulge
    least, greatest = member.data_boxes[:, :1], member.data_boxes[:, 1:]
    outlines = least + shares * (greatest - least) - 0.5
    return np.round(bounds(georeference.pixels(place_of(member).lon_lat(outlines))) + 0.5)
