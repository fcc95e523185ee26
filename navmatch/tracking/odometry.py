"""Motion from one frame to the next, which needs no map."""

import math
from dataclasses import dataclass

import numpy as np

from navmatch.core.clock import Clock, OutOfTime
from navmatch.core.geometry import apply, centre, jacobian, turn_and_scale
from navmatch.core.types import Array
from navmatch.imagery.sources import Source
from navmatch.pose.level import Levelled, Levelling
from navmatch.registration.register import register

TURN_ERROR_DEG, SCALE_ERROR = 11.0, 0.1


@dataclass(frozen=True, eq=False)
class View:
    """A frame, levelled where the camera is known, and the pixel of it that is tracked."""

    source: Source
    anchor_px: Array
    jitter_px: float  # what the attitude's error does to that pixel

    @classmethod
    def of(cls, frame: Source, levelling: Levelling | None, attitude_error_deg: float) -> "View":
        if levelling is None:
            return cls(frame, centre(frame.size), 0.0)
        nadir_px = apply(np.linalg.inv(levelling.rays_from_view), np.zeros(2))
        return cls(Levelled(frame, levelling), nadir_px, math.radians(attitude_error_deg) * levelling.focal_px)


@dataclass(frozen=True, eq=False)
class Step:
    """In the earlier view's pixels."""

    move_px: Array
    turn_deg: float
    zoom: float
    drift_px2: float
    jitter_px2: float


def step_between(
    earlier: View, later: View, turn_deg: float, threads: int | None, deadline_ms: float | None
) -> Step | None:
    try:
        found = register(
            earlier.source, later.source, Clock(deadline_ms), threads, turn_deg, TURN_ERROR_DEG, SCALE_ERROR, 170
        )
    except OutOfTime:
        return None
    if found is None:
        return None
    move_px = apply(found.first_from_second, later.anchor_px) - earlier.anchor_px
    turn_deg, zoom = turn_and_scale(jacobian(found.first_from_second, centre(later.source.size)))
    drift_px2 = np.trace(found.centre_cov_px2) + (0.002 * max(later.source.size)) ** 2 + 0.1**2 * (move_px @ move_px)
    return Step(move_px, turn_deg, zoom, float(drift_px2), earlier.jitter_px**2 + later.jitter_px**2)
