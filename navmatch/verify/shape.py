"""Whether a fit is one that a camera could have made, and its points suffice to place it."""

import numpy as np

from navmatch.core.geometry import centre, corners, jacobian
from navmatch.core.types import Array, Size
from navmatch.matching.fit import Fit
from navmatch.verify.settings import VERIFY


def is_plausible(plane_from_frame: Array, size: Size) -> bool:
    """Not mirrored, collapsed or too steep for a camera that looks down."""
    if not np.isfinite(plane_from_frame).all():
        return False
    depths = corners(size) @ plane_from_frame[2, :2] + plane_from_frame[2, 2]
    if not 0 < depths.max() < VERIFY.max_depth_ratio * depths.min():
        return False
    linear = jacobian(plane_from_frame, centre(size))
    return bool(np.linalg.det(linear) > 0 and np.linalg.cond(linear) < VERIFY.max_stretch)


def is_supported(fitted: Fit, frame_px: Array, size: Size) -> bool:
    """Enough inliers, spread both ways, to place the frame's centre."""
    inliers_px = frame_px[fitted.inlier]
    if len(inliers_px) < VERIFY.min_inliers:
        return False
    narrowest_variance = np.linalg.eigvalsh(np.cov((inliers_px / size).T))[0]
    if narrowest_variance < VERIFY.min_spread**2:
        return False
    area_m2 = size[0] * size[1] * np.linalg.det(jacobian(fitted.plane_from_frame, centre(size)))
    return bool(np.linalg.eigvalsh(fitted.centre_cov_m2)[1] < VERIFY.max_sigma**2 * area_m2)
