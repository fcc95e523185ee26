"""A verified fit, in the caller's terms: degrees, true north, ground metres and the pixels of files."""

from dataclasses import replace

import numpy as np

from navmatch.core.geo import wrap_lon
from navmatch.core.geometry import apply, centre, jacobian, scale_at, turn_and_scale
from navmatch.core.priors import Prior
from navmatch.core.results import Correspondences, Fix, as_matrix
from navmatch.core.types import Size
from navmatch.maps.terrain import Terrain
from navmatch.matching.fit import Fit
from navmatch.matching.search import Proposal
from navmatch.pose.aircraft import locate_aircraft
from navmatch.pose.budget import map_sigma_m
from navmatch.pose.level import Levelling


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
    plane, middle = proposal.area.plane, centre(size)
    map_from_view = plane.map_from_plane @ fitted.plane_from_frame
    map_from_frame = map_from_view @ levelling.view_from_frame() if levelling else map_from_view
    centre_px = apply(map_from_view, levelling.view_px(middle)[0] if levelling else middle)
    file, file_from_map = plane.sheet.file_at(centre_px, scale_at(map_from_frame, middle) * max(size) / 2)
    homography = file_from_map @ map_from_frame
    frame_px = levelling.frame_px(proposal.frame_px) if levelling else proposal.frame_px
    map_px = apply(file_from_map @ plane.map_from_plane, proposal.plane_m)
    fix = Fix(
        homography=as_matrix(homography / homography[2, 2]),
        map_file=str(file),
        matches=len(fitted.inlier),
        inliers=int(fitted.inlier.sum()),
        correspondences=Correspondences(frame_px, map_px, fitted.inlier, np.arange(len(map_px)) >= proposal.unguided),
    )
    if not (georeference := plane.sheet.georeference):
        return fix
    map_error_m = map_sigma_m(plane, map_error_m)
    metres_from_px = georeference.metres_from_pixels(centre_px)
    linear = metres_from_px @ jacobian(map_from_frame, middle)
    metres_from_plane = metres_from_px @ plane.map_from_plane[:2, :2]
    covariance = metres_from_plane @ fitted.centre_cov_m2 @ metres_from_plane.T + map_error_m**2 * np.eye(2)
    lon_lat = georeference.lon_lat(centre_px)
    heading_deg = turn_and_scale(linear * [[1], [-1]])[0]
    if levelling:
        heading_deg = float(np.degrees(np.arctan2(*-linear[:, 1])) % 360)
        aircraft = locate_aircraft(proposal, fitted, levelling, prior, terrain, map_error_m)
        lon_lat = lon_lat if aircraft.centre_lon_lat is None else aircraft.centre_lon_lat
        fix = replace(fix, camera=aircraft.fix, contradicted_priors=("attitude",) * aircraft.tilt_contradicted)
    return replace(
        fix,
        lat=float(lon_lat[1]),
        lon=float(wrap_lon(lon_lat[0])),
        heading_deg=heading_deg,
        map_error_m=map_error_m,
        gsd_m=float(np.sqrt(abs(np.linalg.det(linear)))),
        cov_en_m2=as_matrix((covariance + covariance.T) / 2),
    )
