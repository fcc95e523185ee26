"""What a map covers, and where it can be navigated by."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from navmatch.core.clock import Clock
from navmatch.core.geo import wrap_lon
from navmatch.core.geometry import apply, bounds, box_corners, shift, similarity
from navmatch.core.types import Array
from navmatch.imagery.pixels import Picture
from navmatch.imagery.texture import has_texture
from navmatch.maps import ReferenceMap
from navmatch.maps.plane import Plane
from navmatch.matching.dense.features import edge_field, pooled
from navmatch.matching.dense.pyramid import FRAME_PX

GAP, POOR, FAIR, GOOD = range(4)
OUTSIDE = -1  # of a sheet whose grid is turned from north
GRADES = ("no data", "too little texture", "repetitive or one-way", "distinct")
USUAL_SPAN_PX = 256  # a frame's side in map pixels, where nothing says what it is
MAX_CELLS = 2500  # graded in all; a larger map is sampled
REPEATS = 0.55  # a frame's correlation with the ground beside it, against that with itself


@dataclass(frozen=True, eq=False)
class Survey:
    """A plane in cells of `step_m`, each graded by the frame at its centre."""

    plane: Plane
    box_m: Array
    step_m: float
    span_m: float
    grades: Array

    def middle_m(self, row: int, column: int) -> Array:
        return np.asarray(self.box_m[0] + (np.array([column, row]) + 0.5) * self.step_m)

    def grade_cells(self) -> Iterator[None]:
        """Fills `grades`, and yields after each cell."""
        zone_px = self.plane.zone_px
        for row, column in np.ndindex(self.grades.shape):
            middle_m = self.middle_m(row, column)
            pixel = apply(self.plane.map_from_plane, middle_m)
            if not ((zone_px[0] <= pixel) & (pixel < zone_px[1])).all():
                self.grades[row, column] = OUTSIDE
            elif self.plane.sheet.parts_in(np.array([pixel, pixel])).size:
                self.grades[row, column] = grade_at(self.plane, middle_m, self.span_m)
            yield


def plan_surveys(reference: ReferenceMap, span_m: float | None) -> list[Survey]:
    boxes = [plane.box_m(plane.zone_px) for plane in reference.planes]
    spans_m = [span_m or min(USUAL_SPAN_PX, max(plane.sheet.size) / 2) * plane.gsd_m for plane in reference.planes]
    wanted = sum(np.prod((box[1] - box[0]) / (span / 2)) for box, span in zip(boxes, spans_m, strict=True))
    thinning = max(1.0, math.sqrt(wanted / MAX_CELLS))
    surveys = []
    for plane, box, span in zip(reference.planes, boxes, spans_m, strict=True):
        step_m = min(thinning * span / 2, (box[1] - box[0]).min() / 3)
        shape = np.ceil((box[1] - box[0]) / step_m).astype(int)[::-1]
        surveys.append(Survey(plane, box, step_m, span, np.full(shape, GAP)))
    return surveys


def grade_at(plane: Plane, middle_m: Array, span_m: float) -> int:
    view = shift(*middle_m) @ similarity(0, span_m / FRAME_PX) @ shift(-FRAME_PX / 2, -FRAME_PX / 2)
    return grade(plane.render(view, (FRAME_PX, FRAME_PX), Clock()))


def grade(picture: Picture) -> int:
    if picture.valid is not None and not picture.valid[FRAME_PX // 2, FRAME_PX // 2]:
        return GAP
    if not has_texture(picture):
        return POOR
    cells = pooled(edge_field(picture), picture, 3)
    reach = len(cells) // 4
    surface = cv2.matchTemplate(cells, cells[reach:-reach, reach:-reach], cv2.TM_CCORR)
    aside = np.hypot(*np.mgrid[-reach : reach + 1, -reach : reach + 1]) > 3
    return FAIR if surface[aside].max() > REPEATS * surface[reach, reach] else GOOD


def describe_map(reference: ReferenceMap, surveys: list[Survey]) -> dict[str, Any]:
    areas = np.zeros(len(GRADES))
    for survey in surveys:
        counts = np.bincount(survey.grades[survey.grades != OUTSIDE], minlength=len(GRADES))
        zone_m2 = np.ptp(survey.plane.zone_px, axis=0).prod() * survey.plane.gsd_m**2
        areas += zone_m2 * counts / max(1, counts.sum())
    gsds_m = [plane.gsd_m for plane in reference.planes]
    placed = reference.georeferenced
    return {
        "sheets": [{"size_px": sheet.size, "files": sheet.file_count} for sheet in reference.sheets],
        "extent_deg": _extent(reference) if placed else None,
        "gsd_m": [min(gsds_m), max(gsds_m)] if placed else None,
        "area_km2": areas[1:].sum() / 1e6 if placed else None,
        "gap_share": areas[GAP] / (areas.sum() or 1),
        "shares": dict(zip(GRADES[1:], (areas[1:] / (areas[1:].sum() or 1)).tolist(), strict=True)),
    }


def _extent(reference: ReferenceMap) -> dict[str, float]:
    """West is greater than east across the antimeridian."""
    points = np.vstack([plane.lon_lat(box_corners(plane.box_m(plane.zone_px))) for plane in reference.planes])
    points = points[np.isfinite(points).all(axis=1)]
    turns = [bounds(np.column_stack([wrap_lon(points[:, 0], around), points[:, 1]])) for around in (0, 180)]
    (west, south), (east, north) = min(turns, key=lambda box: round(box[1, 0] - box[0, 0], 6)).tolist()
    return {"west": wrap_lon(west), "south": south, "east": wrap_lon(east), "north": north}
