"""The aircraft's own fix, from matches in a levelled view."""

import math
from dataclasses import dataclass

import numpy as np

from navmatch.core.geo import moved, offsets_m, wrap_lon
from navmatch.core.geometry import apply, centre, jacobian, turn_and_scale
from navmatch.core.priors import Prior
from navmatch.core.results import CameraFix, as_matrix
from navmatch.core.types import Array
from navmatch.maps.terrain import Terrain
from navmatch.matching.fit import Fit
from navmatch.matching.search import Proposal
from navmatch.pose.level import Levelling
from navmatch.pose.solve import Pose, solve_pose

MAX_POINTS = 400
MIN_KNOWN_HEIGHTS = 8


@dataclass(frozen=True, eq=False)
class Aircraft:
    fix: CameraFix
    tilt_contradicted: bool
    centre_lon_lat: Array | None  # where the frame's centre meets the terrain, if there is any


def locate_aircraft(
    proposal: Proposal, fitted: Fit, levelling: Levelling, prior: Prior, terrain: Terrain | None, map_error_m: float
) -> Aircraft:
    plane, middle = proposal.area.plane, centre(levelling.size)
    origin = plane.lon_lat(apply(fitted.plane_from_frame, middle))
    # On hills, the points that miss the homography are the ones that tell most.
    chosen = (
        np.arange(len(fitted.inlier))
        if terrain and proposal.unguided == len(fitted.inlier)
        else np.flatnonzero(fitted.inlier)
    )
    chosen = chosen[:: 1 + len(chosen) // MAX_POINTS]
    lon_lat = plane.lon_lat(proposal.plane_m[chosen])
    heights_m = terrain.heights_m(lon_lat) if terrain else np.full(len(chosen), np.nan)
    known = np.isfinite(heights_m)
    if known.sum() < max(MIN_KNOWN_HEIGHTS, len(known) // 4):
        terrain, heights_m, known = None, np.zeros(len(known)), np.ones(len(known), bool)
    points_m = np.column_stack([offsets_m(origin, lon_lat)[:, ::-1], heights_m])[known]
    ground_m = float(np.median(points_m[:, 2]))

    heading_deg, gsd_m = turn_and_scale(jacobian(fitted.plane_from_frame, middle))
    height_m = gsd_m * levelling.focal_px
    north, east = -complex(*levelling.offset) * height_m * np.exp(1j * math.radians(heading_deg)) * np.array([1, -1j])
    start = np.array(
        [north.real, east.real, ground_m + height_m, heading_deg, prior.pitch_deg or 0, prior.roll_deg or 0]
    )
    tilt_error_deg = None if prior.roll_deg is None and prior.pitch_deg is None else prior.attitude_error_deg
    rays = levelling.body_rays(proposal.frame_px[chosen][known])
    pose, contradicted = solve_pose(rays, points_m, start, tilt_error_deg, proposal.tolerance_m)

    here = moved(origin, pose.values[1::-1])
    below_m = _height_m(terrain, here, ground_m)
    fix = CameraFix(
        lat=float(here[1]),
        lon=float(wrap_lon(here[0])),
        height_m=float(pose.values[2] - below_m),
        heading_deg=float(pose.values[3] % 360),
        roll_deg=float(pose.values[5]),
        pitch_deg=float(pose.values[4]),
        cov_en_m2=as_matrix(pose.covariance[1::-1, 1::-1] + map_error_m**2 * np.eye(2)),
        altitude_m=float(pose.values[2]) if terrain else None,
    )
    axis = levelling.camera.rays(centre(levelling.camera.size))
    return Aircraft(fix, contradicted, _on_terrain(pose, axis, origin, terrain, ground_m) if terrain else None)


def _height_m(terrain: Terrain | None, lon_lat: Array, otherwise_m: float) -> float:
    height_m = float(terrain.heights_m(lon_lat)[0]) if terrain else math.nan
    return height_m if math.isfinite(height_m) else otherwise_m


def _on_terrain(pose: Pose, ray: Array, origin: Array, terrain: Terrain, ground_m: float) -> Array:
    for _ in range(4):
        lon_lat = moved(origin, pose.meets(ray, np.array([ground_m]))[0, ::-1])
        ground_m = _height_m(terrain, lon_lat, ground_m)
    return lon_lat
