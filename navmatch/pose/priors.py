"""What the aircraft's height and attitude say about the view: its scale, and where its centre lies."""

import math
from dataclasses import dataclass, replace

import numpy as np

from navmatch.core.priors import RANGES, Prior
from navmatch.core.types import Array
from navmatch.maps.terrain import Terrain
from navmatch.pose.attitude import tilt_errors_deg
from navmatch.pose.level import Levelling

ABOVE_TAKEOFF_ERROR = 0.45  # of scale: the ground below may lie well above or below the take-off point
UNKNOWN_HEIGHT_M = 2000.0
LOWEST_M = 1.0  # an aircraft below this is on the ground, and its height says nothing of the scale


@dataclass(frozen=True, eq=False)
class ExpectedView:
    prior: Prior  # with the scale of the view that is matched
    offset_m: Array  # of that view's centre, east and north of the position prior
    slack_m: float  # how far the offset may be off


def expected_view(prior: Prior, levelling: Levelling | None, terrain: Terrain | None) -> ExpectedView:
    if levelling is None:
        return ExpectedView(prior, np.zeros(2), 0.0)
    height_m, scale_error = expected_height_m(prior, levelling, terrain)
    if height_m is not None:
        gsd_m = float(np.clip(height_m / levelling.focal_px, *RANGES["gsd_m"]))
        prior = replace(prior, gsd_m=gsd_m, scale_error=scale_error)
    # Lengths are in heights from here on.
    reach = float(np.hypot(*levelling.offset))
    doubt = math.radians(2 * max(tilt_errors_deg(prior)))
    if height_m is None or prior.heading_deg is None:
        return ExpectedView(prior, np.zeros(2), (reach + doubt) * (height_m or UNKNOWN_HEIGHT_M) * (1 + scale_error))
    doubt += reach * (scale_error + min(2.0, math.radians(prior.heading_error_deg)))
    offset_m = height_m * levelling.offset_north_east(prior.heading_deg)[::-1]
    return ExpectedView(prior, offset_m, height_m * doubt)


def expected_height_m(prior: Prior, levelling: Levelling, terrain: Terrain | None) -> tuple[float | None, float]:
    """The height above the ground, and the share by which the scale that it gives may be off."""
    if prior.gsd_m is not None:
        return prior.gsd_m * levelling.focal_px, prior.scale_error
    scale_error = min(max(prior.scale_error, 2 * levelling.camera.focal_error), RANGES["scale_error"][1])
    if prior.height_m is not None:
        return prior.height_m, scale_error
    if height_m := _above_terrain_m(prior, terrain):
        return height_m, scale_error
    if prior.above_takeoff_m is not None and prior.above_takeoff_m > LOWEST_M:
        return prior.above_takeoff_m, max(scale_error, ABOVE_TAKEOFF_ERROR)
    return None, scale_error


def _above_terrain_m(prior: Prior, terrain: Terrain | None) -> float | None:
    if terrain is None or prior.lat is None or prior.takeoff_elevation_m is None or prior.above_takeoff_m is None:
        return None
    ground_m = float(terrain.heights_m(np.array([prior.lon, prior.lat]))[0])
    height_m = prior.takeoff_elevation_m + prior.above_takeoff_m - ground_m
    return height_m if height_m > LOWEST_M else None
