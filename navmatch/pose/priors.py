"""What the aircraft's height and attitude say about the view: its scale, and where its centre lies."""

import cmath
import math
from dataclasses import replace

import numpy as np

from navmatch.core.priors import Prior
from navmatch.core.types import Array
from navmatch.maps.terrain import Terrain
from navmatch.pose.level import Levelling

ABOVE_TAKEOFF_ERROR = 0.45  # of scale: the ground below may lie well above or below the take-off point
UNKNOWN_HEIGHT_M = 2000.0


def expected_view(prior: Prior, levelling: Levelling | None, terrain: Terrain | None) -> tuple[Prior, Array, float]:
    """The prior with the level view's scale; and that view's centre east and north of the aircraft, give or take."""
    if levelling is None:
        return prior, np.zeros(2), 0.0
    height_m, scale_error = (prior.gsd_m * levelling.focal_px if prior.gsd_m else prior.height_m), prior.scale_error
    if height_m is None and prior.above_takeoff_m is not None:
        height_m = _above_ground_m(prior, terrain)
        if height_m is None and prior.above_takeoff_m > 1:
            height_m, scale_error = prior.above_takeoff_m, max(scale_error, ABOVE_TAKEOFF_ERROR)
    prior = replace(
        prior, gsd_m=height_m and min(max(height_m / levelling.focal_px, 1e-4), 1e4), scale_error=scale_error
    )
    reach = complex(*levelling.offset)
    doubt = math.radians(2 * prior.attitude_error_deg)
    if height_m is None or prior.heading_deg is None:
        return prior, np.zeros(2), (abs(reach) + doubt) * (height_m or UNKNOWN_HEIGHT_M) * (1 + scale_error)
    north_east = height_m * reach * cmath.exp(1j * math.radians(prior.heading_deg))
    doubt += abs(reach) * (scale_error + min(2.0, math.radians(prior.heading_error_deg)))
    return prior, np.array([north_east.imag, north_east.real]), height_m * doubt


def _above_ground_m(prior: Prior, terrain: Terrain | None) -> float | None:
    if terrain is None or prior.lat is None or prior.takeoff_elevation_m is None or prior.above_takeoff_m is None:
        return None
    height_m = (
        prior.takeoff_elevation_m + prior.above_takeoff_m - terrain.heights_m(np.array([prior.lon, prior.lat]))[0]
    )
    return float(height_m) if height_m > 1 else None
