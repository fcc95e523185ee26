"""The poses that a matcher is asked to try, and the place that it proposes."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from navmatch.core.clock import Clock
from navmatch.core.geometry import apply, centre, corners, scale_at, shift, similarity
from navmatch.core.types import Array, Size
from navmatch.maps.plane import Plane

MIN_SPAN_PX = 90  # the least that the frame's long side covers, in map pixels, where no scale is given
MAX_SPAN_MAPS = 2.0  # the most that it covers, in lengths of the map
GLANCE_PX = 16_000  # the widest area that is quick to read whole at a coarse resolution
SAME_POSE_SHARE = 0.09  # of half the frame's diagonal


@dataclass(frozen=True, eq=False)
class Area:
    """Where on a plane the frame's centre may lie."""

    plane: Plane
    box_m: Array  # 2 x 2: least and greatest corner
    centre_m: Array | None = None
    radius_m: float = math.inf

    def holds(self, points_m: Array, slack_m: float, overhang_m: float) -> Array:
        """Points may lie `slack_m` past the radius, and `overhang_m` past the edge."""
        inside = ((points_m >= self.box_m[0] - overhang_m) & (points_m <= self.box_m[1] + overhang_m)).all(axis=-1)
        if self.centre_m is None:
            return np.asarray(inside)
        return np.asarray(inside & (np.linalg.norm(points_m - self.centre_m, axis=-1) <= self.radius_m + slack_m))

    @cached_property
    def data_boxes_m(self) -> Array:
        """The parts of the box that may hold data, N x 2 x 2."""
        boxes = np.clip(self.plane.data_boxes_m, *self.box_m)
        return boxes[(boxes[:, 1] > boxes[:, 0]).all(axis=1)]

    def may_show_ground(self, clock: Clock) -> bool:
        """False where a glance finds only nodata. An area too large for a glance is taken to have data."""
        extent_m = self.box_m[1] - self.box_m[0]
        if extent_m.max() > GLANCE_PX * self.plane.gsd_m:
            return True
        gsd_m = max(self.plane.gsd_m, extent_m.max() / 256)
        size = tuple(np.maximum(np.ceil(extent_m / gsd_m), 1).astype(int).tolist())
        return not self.plane.render(shift(*self.box_m[0]) @ similarity(0, gsd_m), size, clock).is_empty

    @property
    def size_m2(self) -> float:
        return float((self.data_boxes_m[:, 1] - self.data_boxes_m[:, 0]).prod(axis=1).sum())


@dataclass(frozen=True)
class Search:
    """The poses to try. An absent heading or scale means any."""

    areas: tuple[Area, ...]
    heading_deg: float | None = None
    heading_error_deg: float = 180.0
    gsd_m: float | None = None
    scale_error: float = 0.0
    thorough: bool = True  # else only an answer that stands out is followed up

    def gsd_range_m(self, area: Area, frame_size: Size) -> tuple[float, float]:
        if self.gsd_m is not None:
            return self.gsd_m / (1 + self.scale_error), self.gsd_m * (1 + self.scale_error)
        per_map_px = area.plane.gsd_m / max(frame_size)
        return MIN_SPAN_PX * per_map_px, max(MAX_SPAN_MAPS * max(area.plane.sheet.size), MIN_SPAN_PX) * per_map_px

    def log_poses(self, area: Area, plane_from_frame: Array, frame_size: Size, tolerance_share: float) -> float:
        """The log of the number of poses that a fit to `tolerance_share` of the frame's side tells apart.

        Every scale gets an even share of the risk, so a frame that covers much ground has few rivals in position.
        """
        heading_range_deg = 360 if self.heading_deg is None else 2 * self.heading_error_deg
        headings = 1 + math.radians(heading_range_deg) / (4 * tolerance_share)
        low_m, high_m = self.gsd_range_m(area, frame_size)
        scales = 1 + math.log(high_m / low_m) / (4 * tolerance_share)
        step_m = 2 * tolerance_share * max(frame_size) * scale_at(plane_from_frame, centre(frame_size))
        positions = 1 + self.size_m2 / step_m**2
        return math.log(headings * scales * positions)

    @cached_property
    def size_m2(self) -> float:
        return sum(area.size_m2 for area in self.areas)


class TooLarge(Exception):  # noqa: N818 (the locator tries another matcher, or words the error)
    """The search is past a matcher's limit, which the message names."""


@dataclass(frozen=True, eq=False)
class Proposal:
    """One place for the frame, with the pairs of points that put it there."""

    area: Area
    frame_px: Array  # N x 2
    plane_m: Array  # N x 2
    unguided: int  # how many pairs, from the first on, were not chosen for agreeing with the pose
    plane_from_frame: Array  # near enough to tell inliers from outliers
    tolerance_m: float


def same_pose(
    area: Area, plane_from_frame: Array, other_area: Area, other: Array, size: Size, slack: float = 1.0
) -> bool:
    """Whether two poses put the frame on the same ground, also where they lie on overlapping sheets."""
    points = (corners(size) + centre(size)) / 2
    ours = apply(plane_from_frame, points)
    theirs = area.plane.from_other(other_area.plane, apply(other, points))
    half_diagonal_m = math.dist(ours[0], ours[2])
    return bool(np.hypot(*(ours - theirs).T).max() < slack * SAME_POSE_SHARE * half_diagonal_m)


def squares_under(boxes: Array, limit: float) -> list[tuple[int, int]] | None:
    """The squares of side 1 that N x 2 x 2 boxes touch, row by row; None where there are more than `limit`."""
    found: set[tuple[int, int]] = set()
    for (left, top), (right, bottom) in np.floor(boxes).astype(int).tolist():
        if (right - left + 1) * (bottom - top + 1) > limit:
            return None
        found.update(itertools.product(range(top, bottom + 1), range(left, right + 1)))
    return None if len(found) > limit else [(i, j) for j, i in sorted(found)]
