"""A verified fit, in the caller's terms: degrees, true north, ground metres and the pixels of files."""

import math
from dataclasses import dataclass, replace

import numpy as np

from navmatch.core.geo import wrap_lon
from navmatch.core.geometry import apply, centre, jacobian, scale_at, turn_and_scale
from navmatch.core.priors import Prior
from navmatch.core.results import Correspondences, ErrorBudget, Fix, as_matrix
from navmatch.core.types import Array, Size
from navmatch.maps.terrain import Terrain
from navmatch.matching.fit import Fit
from navmatch.matching.search import Proposal
from navmatch.pose.aircraft import Aircraft, locate_aircraft
from navmatch.pose.budget import along, circular, height_sigma_m, map_sigma_m, symmetric
from navmatch.pose.level import Levelling
from navmatch.pose.perspective import with_perspective


@dataclass(frozen=True, eq=False)
class Placed:
    """A frame on the map's pixels."""

    map_from_frame: Array  # with a lens's distortion, the nearest homography
    centre_px: Array  # exact


def answer(
    proposal: Proposal,
    fitted: Fit,
    size: Size,
    prior: Prior,
    levelling: Levelling | None,
    terrain: Terrain | None,
    map_error_m: float | None,
) -> Fix:
    """`size` is the caller's frame's. The fix does not yet say how it was found."""
    plane = proposal.area.plane
    fitted, is_tilted = with_perspective(proposal, fitted, levelling.size if levelling else size)
    placed = _placed(plane.map_from_plane @ fitted.plane_from_frame, size, levelling)
    fix = _in_pixels(proposal, fitted, placed, size, levelling)
    georeference = plane.sheet.georeference
    if georeference is None:
        return fix

    map_error_m = map_sigma_m(plane, map_error_m)
    metres_from_map = georeference.metres_from_pixels(placed.centre_px)
    metres_from_frame = metres_from_map @ jacobian(placed.map_from_frame, centre(size))
    metres_from_plane = metres_from_map @ plane.map_from_plane[:2, :2]
    lon_lat = georeference.lon_lat(placed.centre_px)
    run_en = _run_from_stretch(metres_from_frame) if is_tilted else np.zeros(2)
    modelled = False
    if levelling:
        aircraft = locate_aircraft(proposal, fitted, levelling, prior, terrain, map_error_m)
        fix = _with_aircraft(fix, aircraft, terrain)
        run_en = aircraft.centre_run_en
        if aircraft.centre_lon_lat is not None:
            lon_lat = aircraft.centre_lon_lat
            modelled = True
    budget = ErrorBudget(
        match=symmetric(metres_from_plane @ fitted.centre_cov_m2 @ metres_from_plane.T),
        relief=along(run_en * height_sigma_m(proposal.plane_m[fitted.inlier], modelled)),
        map=circular(map_error_m),
    )
    return replace(
        fix,
        lat=float(lon_lat[1]),
        lon=float(wrap_lon(lon_lat[0])),
        heading_deg=_heading_deg(metres_from_frame, is_tilted or levelling is not None),
        gsd_m=math.sqrt(abs(np.linalg.det(metres_from_frame))),
        cov_en_m2=budget.total(),
        map_error_m=map_error_m,
        error_budget=budget,
    )


def _placed(map_from_view: Array, size: Size, levelling: Levelling | None) -> Placed:
    if levelling is None:
        return Placed(map_from_view, apply(map_from_view, centre(size)))
    centre_px = apply(map_from_view, levelling.view_px(centre(size))[0])
    return Placed(map_from_view @ levelling.view_from_frame(), centre_px)


def _in_pixels(proposal: Proposal, fitted: Fit, placed: Placed, size: Size, levelling: Levelling | None) -> Fix:
    """The part of a fix that needs no georeferencing."""
    plane = proposal.area.plane
    reach_px = scale_at(placed.map_from_frame, centre(size)) * max(size) / 2
    file, file_from_map = plane.sheet.file_at(placed.centre_px, reach_px)
    homography = file_from_map @ placed.map_from_frame
    pairs = Correspondences(
        frame_px=levelling.frame_px(proposal.frame_px) if levelling else proposal.frame_px,
        map_px=apply(file_from_map @ plane.map_from_plane, proposal.plane_m),
        inlier=fitted.inlier,
        guided=np.arange(len(fitted.inlier)) >= proposal.unguided,
    )
    return Fix(
        homography=as_matrix(homography / homography[2, 2]),
        map_file=str(file),
        matches=len(fitted.inlier),
        inliers=int(fitted.inlier.sum()),
        correspondences=pairs,
    )


def _with_aircraft(fix: Fix, aircraft: Aircraft, terrain: Terrain | None) -> Fix:
    fix = replace(fix, camera=aircraft.fix, contradicted_priors=aircraft.contradicted)
    if terrain and aircraft.centre_lon_lat is None:
        note = f"{terrain.path}: has no heights under most of the frame, so the ground's shape is taken as unknown"
        return replace(fix, notes=(note,))
    return fix


def _run_from_stretch(metres_from_frame: Array) -> Array:
    """Metres over the ground for each metre that the centre's ray drops, up to its sign, where no camera is known.

    A tilt stretches the ground under a pixel along the line of sight, by one over its cosine.
    """
    directions, (longest, shortest), _ = np.linalg.svd(metres_from_frame)
    return np.asarray(directions[:, 0] * math.sqrt((longest / shortest) ** 2 - 1))


def _heading_deg(metres_from_frame: Array, is_tilted: bool) -> float:
    """Where the frame's top points. On a frame that looks down, both of its axes tell that."""
    if not is_tilted:
        return turn_and_scale(metres_from_frame * [[1], [-1]])[0]
    east, north = -metres_from_frame[:, 1]
    return math.degrees(math.atan2(east, north)) % 360
