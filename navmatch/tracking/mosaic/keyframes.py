"""Which of odometry's keyframes a mosaic is made of."""

import math
from collections import deque
from dataclasses import dataclass
from functools import cached_property

from navmatch.core.types import Array
from navmatch.tracking.frames.views import Pinhole
from navmatch.tracking.mosaic.surface import surface_of
from navmatch.tracking.mosaic.tiles import Tile, tile_of
from navmatch.tracking.odometry.window import Keyframe, Odometry

KEPT = 24
SPACING_HEIGHTS = 0.12  # closer keyframes add little to a mosaic,
SPACING_RAD = math.radians(20)  # unless they face another way
LOWEST_HEIGHTS = 0.7  # a climb shows little of its sideways drift, so a view from lower would misplace the aircraft


@dataclass(frozen=True, eq=False)
class Piece:
    """A keyframe, with all that its tile needs. That is made only when a search asks for it, on the search's thread."""

    keyframe: Keyframe
    partner: Keyframe | None
    landmarks: Array
    pinhole: Pinhole

    @property
    def position(self) -> Array:
        return self.keyframe.pose.position

    @cached_property
    def tile(self) -> Tile | None:
        return tile_of(surface_of(self.keyframe, self.partner, self.landmarks, self.pinhole))


class Pieces:
    """The latest keyframe is always one of them."""

    def __init__(self) -> None:
        self.kept: deque[Piece] = deque(maxlen=KEPT)

    def add(self, odometry: Odometry) -> None:
        if odometry.shifted:
            self.kept.clear()
        if len(self.kept) > 1 and _close(self.kept[-2], self.kept[-1], odometry.height):
            self.kept.pop()
        while self.kept and odometry.ground_z - self.kept[0].position[2] < LOWEST_HEIGHTS * odometry.height:
            self.kept.popleft()
        self.kept.append(Piece(odometry.keyframe, odometry.stereo_partner(), odometry.surface_points, odometry.pinhole))


def _close(first: Piece, second: Piece, height: float) -> bool:
    turn_rad = math.remainder(first.keyframe.pose.yaw_rad - second.keyframe.pose.yaw_rad, math.tau)
    return math.dist(first.position, second.position) < SPACING_HEIGHTS * height and abs(turn_rad) < SPACING_RAD
