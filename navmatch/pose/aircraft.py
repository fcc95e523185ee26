"""The aircraft's own fix, from matches in a levelled view."""

import math
from dataclasses import dataclass, replace

import numpy as np

from navmatch.core.camera import rotation
from navmatch.core.geo import moved, offsets_m, wrap_lon
from navmatch.core.geometry import apply, centre, jacobian, turn_and_scale
from navmatch.core.priors import Prior
from navmatch.core.results import CameraFix, ErrorBudget
from navmatch.core.types import Array
from navmatch.maps.terrain import Terrain
from navmatch.matching.fit import Fit
from navmatch.matching.search import Proposal
from navmatch.pose import solve
from navmatch.pose.attitude import tilt_errors_deg
from navmatch.pose.budget import circular, slope_sigma, symmetric
from navmatch.pose.explanations import Doubts, Pose, StatedHeight, weighed_pose
from navmatch.pose.level import Levelling
from navmatch.pose.priors import expected_height_m
from navmatch.pose.solve import Observations

MAX_POINTS = 400
MIN_KNOWN_HEIGHTS = 8
TERRAIN_STEPS = 4


@dataclass(frozen=True, eq=False)
class Aircraft:
    fix: CameraFix
    contradicted: tuple[str, ...]  # attitude or focal_length
    centre_lon_lat: Array | None  # where the frame's centre meets the terrain, if that covers the frame
    centre_run_en: Array  # metres east and north that the centre's ray goes for each metre that it drops


def locate_aircraft(
    proposal: Proposal, fitted: Fit, levelling: Levelling, prior: Prior, terrain: Terrain | None, map_error_m: float
) -> Aircraft:
    origin = proposal.area.plane.lon_lat(apply(fitted.plane_from_frame, centre(levelling.size)))
    observations = _over_terrain(proposal, fitted, levelling, origin, terrain) if terrain else None
    if observations is None:
        terrain = None
        observations = _observed(proposal, np.flatnonzero(fitted.inlier), levelling, origin, None)
    ground_m = float(np.median(observations.points_m[:, 2]))
    pose = _solved(observations, _first_guess(fitted, levelling, ground_m), levelling, prior, terrain)

    here = moved(origin, pose.values[solve.NORTH_EAST][::-1])
    altitude_m = float(pose.values[solve.UP])
    heading_deg, pitch_deg, roll_deg = pose.values[solve.ANGLES].tolist()
    camera = levelling.camera
    north, east, down = rotation(heading_deg, pitch_deg, roll_deg) @ camera.rays(centre(camera.size))[0]
    run_en = np.array([east, north]) / down
    range_m = (altitude_m - ground_m) * math.hypot(1, *run_en)
    budget = _budget(pose, camera.centre_error * range_m, map_error_m)
    gimballed = prior.gimballed or prior.airframe_heading_deg is not None
    fix = CameraFix(
        lat=float(here[1]),
        lon=float(wrap_lon(here[0])),
        height_m=altitude_m - _height_m(terrain, here, ground_m),
        heading_deg=heading_deg % 360,
        roll_deg=roll_deg,
        pitch_deg=pitch_deg,
        cov_en_m2=budget.total(),
        altitude_m=altitude_m if terrain else None,
        altitude_datum=terrain.datum if terrain else None,
        gimballed=gimballed,
        airframe_heading_deg=prior.airframe_heading_deg if gimballed else heading_deg % 360,
        error_budget=budget,
    )
    centre_lon_lat = _on_terrain(here, altitude_m, run_en, terrain, ground_m) if terrain else None
    return Aircraft(fix, pose.contradicted, centre_lon_lat, run_en)


def _solved(
    observations: Observations, guess: Array, levelling: Levelling, prior: Prior, terrain: Terrain | None
) -> Pose:
    slope = slope_sigma(observations.points_m[:, :2], modelled=terrain is not None)
    doubts = Doubts(*tilt_errors_deg(prior), levelling.camera.focal_error, slope)
    height = None
    stated_m, scale_error = expected_height_m(prior, levelling, terrain)
    if stated_m and not prior.gsd_m:  # metres a pixel say nothing of the lens
        ground_m = float(np.median(observations.points_m[:, 2]))
        height = StatedHeight(stated_m, math.log1p(scale_error) / 2, ground_m)  # a search's bound is about two sigma
    pose = weighed_pose(observations, guess, doubts, height)
    if prior.pitch_deg is None and prior.roll_deg is None:
        return replace(pose, contradicted=tuple(name for name in pose.contradicted if name != "attitude"))
    return pose


def _over_terrain(
    proposal: Proposal, fitted: Fit, levelling: Levelling, origin: Array, terrain: Terrain
) -> Observations | None:
    """The points that the terrain has heights for; None where it misses most of the frame."""
    chosen = np.flatnonzero(fitted.inlier)
    if proposal.unguided == len(fitted.inlier):
        chosen = np.arange(len(fitted.inlier))  # on hills, the points that miss the homography tell the most
    every = _observed(proposal, chosen, levelling, origin, terrain)
    known = np.isfinite(every.points_m[:, 2])
    if known.sum() < max(MIN_KNOWN_HEIGHTS, len(known) // 4):
        return None
    return replace(every, rays=every.rays[known], points_m=every.points_m[known])


def _observed(
    proposal: Proposal, chosen: Array, levelling: Levelling, origin: Array, terrain: Terrain | None
) -> Observations:
    chosen = chosen[:: 1 + len(chosen) // MAX_POINTS]
    lon_lat = proposal.area.plane.lon_lat(proposal.plane_m[chosen])
    heights_m = terrain.heights_m(lon_lat) if terrain else np.zeros(len(chosen))
    return Observations(
        rays=levelling.body_rays(proposal.frame_px[chosen]),
        axis=rotation(*levelling.camera.mount_deg)[:, 2],
        points_m=np.column_stack([offsets_m(origin, lon_lat)[:, ::-1], heights_m]),
        tolerance_m=proposal.tolerance_m,
    )


def _first_guess(fitted: Fit, levelling: Levelling, ground_m: float) -> Array:
    """The pose if the attitude that levelled the frame were exact."""
    heading_deg, gsd_m = turn_and_scale(jacobian(fitted.plane_from_frame, centre(levelling.size)))
    height_m = gsd_m * levelling.focal_px
    values = np.zeros(solve.UNKNOWNS)
    values[solve.NORTH_EAST] = -height_m * levelling.offset_north_east(heading_deg)
    values[solve.UP] = ground_m + height_m
    values[solve.ANGLES] = heading_deg, levelling.pitch_deg, levelling.roll_deg
    return values


def _budget(pose: Pose, centre_error_m: float, map_error_m: float) -> ErrorBudget:
    """A principal point that is off moves the aircraft, and leaves no trace in a frame's perspective."""
    east_north = {source: covariance[1::-1, 1::-1] for source, covariance in pose.covariances.items()}
    east_north["focal_length"] = east_north["focal_length"] + centre_error_m**2 * np.eye(2)
    return ErrorBudget(**{source: symmetric(part) for source, part in east_north.items()}, map=circular(map_error_m))


def _height_m(terrain: Terrain | None, lon_lat: Array, otherwise_m: float) -> float:
    height_m = float(terrain.heights_m(lon_lat)[0]) if terrain else math.nan
    return height_m if math.isfinite(height_m) else otherwise_m


def _on_terrain(start: Array, altitude_m: float, run_en: Array, terrain: Terrain, ground_m: float) -> Array:
    """Where a ray from `start` meets the terrain."""
    for _ in range(TERRAIN_STEPS):
        lon_lat = moved(start, run_en * (altitude_m - ground_m))
        ground_m = _height_m(terrain, lon_lat, ground_m)
    return lon_lat
