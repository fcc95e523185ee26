"""The perspective that a matcher's fit leaves out.

That fit is held near a similarity, which steadies it on a frame that looks down. A tilted frame then agrees with it
only in a band, and its centre comes out metres off with a small covariance.
"""

from dataclasses import replace

import cv2
import numpy as np

from navmatch.core.geometry import apply, centre, jacobian, shift, similarity, turn_and_scale
from navmatch.core.types import Array, Size
from navmatch.matching.fit import Fit, errors_m, fit
from navmatch.matching.search import Proposal

MIN_POINTS = 12
MAX_TRIALS = 500
MIN_SHARED = 0.3  # of the held fit's inliers, for a free one to be about the same place
CLEARLY_BETTER = 0.6  # of the held fit's misfit; four more parameters seldom gain so much by chance
STILL_LEFT_OUT = 0.15  # of what a correction of perspective moves, since the points were found without it


def with_perspective(proposal: Proposal, held: Fit, size: Size) -> tuple[Fit, bool]:
    """The better of the held fit and a free homography, and whether it is the free one.

    Where the points do not decide, the distance between the two centres joins the covariance.
    """
    # Pairs that were chosen for agreeing with the held fit would only confirm it.
    frame_px = proposal.frame_px[: proposal.unguided]
    plane_m = proposal.plane_m[: proposal.unguided]
    free = _free_homography(frame_px, plane_m, proposal.tolerance_m)
    if free is None:
        return held, False
    free_misfits = _misfits(free, frame_px, plane_m, proposal.tolerance_m)
    held_misfits = _misfits(held.plane_from_frame, frame_px, plane_m, proposal.tolerance_m)
    explained = (free_misfits < 1) | (held_misfits < 1)
    shared = (free_misfits < 1) & (held_misfits < 1)
    if explained.sum() < MIN_POINTS or shared.sum() <= MIN_SHARED * (held_misfits < 1).sum():
        return held, False
    ratio = free_misfits[explained].sum() / max(held_misfits[explained].sum(), 1e-12)
    if ratio >= 1:
        return held, False
    move_m = apply(free, centre(size)) - apply(held.plane_from_frame, centre(size))
    if ratio > CLEARLY_BETTER:
        return _widened(held, move_m), False
    return _widened(_refitted(proposal, free, size), STILL_LEFT_OUT * move_m), True


def _free_homography(frame_px: Array, plane_m: Array, tolerance_m: float) -> Array | None:
    if len(frame_px) < MIN_POINTS:
        return None
    origin_m = np.median(plane_m, axis=0)  # OpenCV takes the points in single precision
    found = cv2.findHomography(frame_px, plane_m - origin_m, cv2.USAC_FAST, tolerance_m, maxIters=MAX_TRIALS)[0]
    return None if found is None else np.asarray(shift(*origin_m) @ found)


def _misfits(plane_from_frame: Array, frame_px: Array, plane_m: Array, tolerance_m: float) -> Array:
    """Squared errors in tolerances, and 1 for each outlier."""
    return np.asarray(np.minimum(errors_m(plane_from_frame, frame_px, plane_m) / tolerance_m, 1) ** 2)


def _widened(fitted: Fit, by_m: Array) -> Fit:
    return replace(fitted, centre_cov_m2=fitted.centre_cov_m2 + np.outer(by_m, by_m))


def _refitted(proposal: Proposal, free: Array, size: Size) -> Fit:
    """The usual robust fit and its covariance, on the frame with the perspective of `free` taken out."""
    middle = centre(size)
    turn_deg, scale = turn_and_scale(jacobian(free, middle))
    plane_from_level = shift(*apply(free, middle)) @ similarity(turn_deg, scale) @ shift(*-middle)
    level_from_frame = np.linalg.inv(plane_from_level) @ free
    level_px = apply(level_from_frame, proposal.frame_px)
    fitted = fit(level_px, proposal.plane_m, plane_from_level, proposal.tolerance_m, size)
    return replace(fitted, plane_from_frame=fitted.plane_from_frame @ level_from_frame)
