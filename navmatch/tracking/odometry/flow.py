"""Following corners from one view to another."""

import cv2
import numpy as np

from navmatch.core.geometry import apply, bounds, grid
from navmatch.core.types import Array
from navmatch.tracking.frames.views import Pinhole, View

CORNERS = 240
WINDOW_PX = 15
PYRAMID_LEVELS = 3
ROUND_TRIP_PX = 0.7
MIN_LIKENESS = 30.0  # the most that a patch's grey levels may differ in the mean, of a deviation near 35
CONVERGED = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.02
OVERHEAD_PX = 300
OVERHEAD_REACH = 2.2  # heights from the point below the camera
RATIO = 0.85
MIN_PAIRS = 10


def new_corners(view: View, taken_px: Array) -> Array:
    """Corners that keep their distance from those that are followed already."""
    if len(taken_px) >= CORNERS:
        return np.empty((0, 2))
    spacing_px = max(4, round(0.6 * np.sqrt(view.contrast.size / CORNERS)))
    free = view.usable.copy()
    for x, y in np.rint(taken_px).astype(int).tolist():
        cv2.circle(free, (x, y), spacing_px, (0,), -1)
    found = cv2.goodFeaturesToTrack(view.contrast, CORNERS - len(taken_px), 0.05, spacing_px, mask=free, blockSize=5)
    return np.empty((0, 2)) if found is None else found.reshape(-1, 2).astype(float)


def follow(earlier: View, later: View, later_from_earlier: Array, points_px: Array, expected_px: Array) -> Array:
    """Where points of the earlier view lie in the later one; NaN for those that are lost.

    The earlier view is first warped by `later_from_earlier`, so that a turn or a climb does not change the patches.
    """
    found_px = np.full_like(points_px, np.nan)
    warped_px = apply(later_from_earlier, points_px)
    tried = np.flatnonzero(within(later, warped_px) & within(later, expected_px))
    if not len(tried):
        return found_px
    size = later.picture.size
    warped = cv2.warpPerspective(earlier.contrast, later_from_earlier, size, flags=cv2.INTER_LINEAR, borderValue=(128,))
    start = warped_px[tried].astype(np.float32)
    there, differences = _lucas_kanade(warped, later.contrast, start, expected_px[tried], PYRAMID_LEVELS)
    back, _ = _lucas_kanade(later.contrast, warped, there, start, 1)
    good = (np.hypot(*(back - start).T) < ROUND_TRIP_PX) & (differences < MIN_LIKENESS) & within(later, there)
    found_px[tried[good]] = there[good]
    return found_px


def _lucas_kanade(first: Array, second: Array, points: Array, guesses: Array, levels: int) -> tuple[Array, Array]:
    found, status, differences = cv2.calcOpticalFlowPyrLK(
        first,
        second,
        points,
        guesses.astype(np.float32),
        winSize=(WINDOW_PX, WINDOW_PX),
        maxLevel=levels,
        criteria=CONVERGED,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    return found, np.where(status.ravel() > 0, differences.ravel(), np.inf)


def within(view: View, points_px: Array) -> Array:
    inside: Array = np.all((points_px > 3) & (points_px < np.subtract(view.picture.size, 4)), axis=1)
    columns, rows = np.where(inside[:, None], points_px, 0).astype(int).T
    return np.asarray(inside & (view.usable[rows, columns] > 0))


def ground_pairs(views: tuple[View, View], rotations: tuple[Array, Array], pinhole: Pinhole) -> tuple[Array, Array]:
    """Matching points of two views after any turn, each in heights forward and right of its own camera."""
    (ours, our_descriptors), (theirs, their_descriptors) = (
        _overhead_keypoints(view, rotation, pinhole) for view, rotation in zip(views, rotations, strict=True)
    )
    if min(len(ours), len(theirs)) < MIN_PAIRS:
        return np.empty((0, 2)), np.empty((0, 2))
    neighbours = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(our_descriptors, their_descriptors, 2)
    pairs = [best for best, second in neighbours if best.distance < RATIO * second.distance]
    return ours[[pair.queryIdx for pair in pairs]], theirs[[pair.trainIdx for pair in pairs]]


def _overhead_keypoints(view: View, world_from_camera: Array, pinhole: Pinhole) -> tuple[Array, Array]:
    ground_from_pixel = world_from_camera @ pinhole.ray_from_pixel
    rays = pinhole.rays(grid(pinhole.size, 5)) @ world_from_camera.T
    low, high = bounds(np.clip(rays[:, :2] / np.maximum(rays[:, 2:], 0.05), -OVERHEAD_REACH, OVERHEAD_REACH))
    cell = max(float(np.sqrt((high - low).prod())) / OVERHEAD_PX, 0.8 / pinhole.focal_px)
    ground_from_overhead = np.array([[0, -cell, high[0]], [cell, 0, low[1]], [0, 0, 1]])
    size = tuple(np.maximum((high - low)[::-1] / cell, 16).astype(int).tolist())
    overhead_from_pixel = np.linalg.inv(ground_from_overhead) @ ground_from_pixel
    overhead = cv2.warpPerspective(view.contrast, overhead_from_pixel, size, borderValue=(128,))
    usable = cv2.warpPerspective(view.usable, overhead_from_pixel, size, flags=cv2.INTER_NEAREST)
    keypoints, descriptors = cv2.ORB.create(
        800, 1.25, 3, edgeThreshold=16, patchSize=21, fastThreshold=12
    ).detectAndCompute(overhead, usable)
    return apply(ground_from_overhead, np.array([point.pt for point in keypoints]).reshape(-1, 2)), descriptors
