"""`cbf`: a mean weighted by the detail that a cross bilateral filter takes out (Shreyamsha Kumar, 2015)."""

import cv2
import numpy as np

from navmatch.core.types import Array
from navmatch.fusion.methods import Method
from navmatch.imagery.pixels import Picture

SPACE_SIGMA_PX, RANGE_SIGMA, FILTER_PX, WINDOW_PX = 1.8, 25 / 255, 11, 5
FAINT = 2.0**-20


def load(name: str, threads: int | None) -> Method:
    return fuse


def fuse(visible: Picture, infrared: Picture) -> Array:
    first, second = (np.ascontiguousarray(picture.filled()) for picture in (visible, infrared))
    ours, theirs = _strength(first, second), _strength(second, first)
    return (first * ours + second * theirs) / (ours + theirs)


def _cross_bilateral(image: Array, guide: Array) -> Array:
    """The image smoothed within the guide's edges. OpenCV has this only in its contrib modules, which many builds lack.

    Its colour filter weighs by the sum of the planes' differences. A very faint plane follows the others' weights.
    """
    planes = cv2.merge([guide, image * FAINT, np.zeros_like(image)])
    return cv2.bilateralFilter(planes, FILTER_PX, RANGE_SIGMA, SPACE_SIGMA_PX)[..., 1] / FAINT


def _strength(image: Array, guide: Array) -> Array:
    """The eigenvalues of a window's covariance sum to its trace: the variances along its rows, and its columns."""
    detail = image - _cross_bilateral(image, guide)
    across, down = (cv2.blur(detail, size) for size in ((WINDOW_PX, 1), (1, WINDOW_PX)))
    variances = (
        2 * cv2.blur(detail**2, (WINDOW_PX, WINDOW_PX))
        - cv2.blur(across**2, (1, WINDOW_PX))
        - cv2.blur(down**2, (WINDOW_PX, 1))
    )
    return np.maximum(variances, np.float32(1e-12))
