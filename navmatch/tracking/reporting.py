"""An estimate in the caller's terms."""

import cmath
import math
from dataclasses import replace

import numpy as np

from navmatch.core.geo import wrap_lon
from navmatch.core.results import as_matrix
from navmatch.maps.terrain import Terrain
from navmatch.tracking.estimator.state import POSITION, VELOCITY, Estimate
from navmatch.tracking.instruments import Instruments
from navmatch.tracking.points import TrackPoint
from navmatch.tracking.run import Run

VAGUEST_HEIGHT = 0.25  # as a share; a height that is known less well is left out


def with_position(point: TrackPoint, estimate: Estimate) -> TrackPoint:
    position, jacobian = estimate.position()
    covariance = jacobian @ estimate.covariance @ jacobian.T
    lon, lat = estimate.lon_lat(position).tolist()
    velocity = estimate.vector(VELOCITY)
    placed = replace(
        point,
        time_s=estimate.time_s,
        lat=lat,
        lon=float(wrap_lon(lon)),
        velocity_en_m_s=(velocity.imag, velocity.real),
        cov_en_m2=as_matrix((covariance + covariance.T)[::-1, ::-1] / 2),
        speed_sigma_m_s=estimate.sigma(VELOCITY),
        map_error_m=estimate.map_error_m,
        acceleration_sigma_m_s2=estimate.scale * estimate.motion.acceleration or point.acceleration_sigma_m_s2,
    )
    if estimate.time_s < point.time_s:  # the stream that is followed lags
        return replace(placed.predicted(point.time_s), state=point.state, since_fix_s=point.since_fix_s)
    return placed


def with_heading(point: TrackPoint, estimate: Estimate, instruments: Instruments) -> TrackPoint:
    if not estimate.oriented:
        return point
    camera_deg, aircraft_deg = instruments.headings_deg(cmath.phase(estimate.direction) + estimate.motion.heading_rad)
    sigma_deg = math.degrees(estimate.heading_sigma_rad)
    return replace(point, camera_heading_deg=camera_deg, heading_deg=aircraft_deg, heading_sigma_deg=sigma_deg)


def with_height(point: TrackPoint, estimate: Estimate, run: Run | None, terrain: Terrain | None) -> TrackPoint:
    """Odometry knows the height above the ground in sight. Only a terrain model tells the ground below."""
    if estimate.scale_error > VAGUEST_HEIGHT:
        return point
    point = replace(point, height_m=estimate.height_m)
    if terrain is None or not estimate.oriented:
        return point
    in_sight = below = estimate.vector(POSITION)
    if run and run.motion is estimate.motion and len(run.odometry.surface_points):
        in_sight = estimate.on_map(complex(*np.median(run.odometry.surface_points[:, :2], axis=0)))[0]
    in_sight_m, below_m = terrain.heights_m(np.array([estimate.lon_lat(in_sight), estimate.lon_lat(below)])).tolist()
    if not math.isfinite(in_sight_m + below_m):
        return point
    altitude_m = in_sight_m + estimate.height_m
    return replace(point, height_m=altitude_m - below_m, altitude_m=altitude_m, altitude_datum=terrain.datum)
