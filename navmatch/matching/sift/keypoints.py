"""RootSIFT keypoints of a picture, and their nearest neighbours."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from navmatch.core.clock import Clock
from navmatch.core.types import Array
from navmatch.imagery.pixels import Picture, map_look, to_bytes
from navmatch.matching.sift.settings import SIFT
from navmatch.models.runtime import Product

# Keypoints are the columns of a float32 array, in order of size. These are its rows; row 3 is the angle.
XY = slice(0, 2)
SIZE = 2
DESCRIPTOR = slice(4, 132)

MS_PER_PIXEL = 3.5e-4
CHUNK = 192  # keypoints compared at once; their scores should fit in the processor's cache


def detect(picture: Picture, angle_deg: float | None, most: int | None = None) -> Array:
    """Keypoints that all point `angle_deg` clockwise of the picture's x axis, or, for None, each its own way."""
    # Without the precise upscale, every point is a quarter of a pixel off.
    sift = cv2.SIFT.create(contrastThreshold=SIFT.contrast_threshold, enable_precise_upscale=True)
    image = to_bytes(map_look(picture.pixels, picture.valid))
    mask = None if picture.valid is None else cv2.erode(picture.valid.view(np.uint8), np.ones((7, 7), np.uint8))
    if angle_deg is None:
        points, descriptors = sift.detectAndCompute(image, mask)
    else:
        points = list({point.pt: point for point in sift.detect(image, mask)}.values())
        points = sorted(points, key=lambda point: -point.response)[:most] if most else points
        for point in points:
            point.angle = angle_deg % 360
        points, descriptors = sift.compute(image, points) if points else ((), np.empty(0))
    if not points:
        return np.empty((DESCRIPTOR.stop, 0), np.float32)
    shapes = np.array([(*point.pt, point.size, point.angle) for point in points], np.float32)
    rooted = np.sqrt(descriptors / (descriptors.sum(axis=1, keepdims=True) + 1e-6))
    return cv2.transpose(np.hstack([shapes, rooted])[np.argsort(shapes[:, SIZE], kind="stable")])


def nearest(
    ours: Array, blocks: Sequence[Array], sizes: tuple[float, float], count: int, product: Product, clock: Clock
) -> tuple[Array, Array]:
    """For each of our keypoints, the `count` most alike among those whose size is `sizes` times its own.

    Rows past the descriptor join the product. Returns their shapes (N x count x 4) and scores, -inf for none.
    """
    shapes = np.zeros((ours.shape[1], count, 4), np.float32)
    scores = np.full((ours.shape[1], count), -np.inf, np.float32)
    for start in range(0, ours.shape[1], CHUNK):
        clock.check()
        chunk = ours[:, start : start + CHUNK]
        limits = chunk[SIZE, 0] * sizes[0], chunk[SIZE, -1] * sizes[1]
        parts = [block[:, slice(*np.searchsorted(block[SIZE], limits))] for block in blocks]
        theirs = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        if not theirs.size:
            continue
        likeness, rows = product(chunk[4:].T, theirs[4:]), np.arange(chunk.shape[1])
        for rank in range(count):
            best = likeness.argmax(axis=1)
            shapes[start + rows, rank], scores[start + rows, rank] = theirs[:4, best].T, likeness[rows, best]
            likeness[rows, best] = -np.inf
    return shapes, scores


def with_nearness(ours: Array, expected_px: Array, theirs: Array, reach_px: float) -> tuple[Array, Array]:
    """Both sets with more rows, which lower the product by 0.1 at `reach_px` from the expected place."""
    origin, unit = expected_px.mean(axis=0), math.sqrt(0.1) / reach_px
    here, there = (expected_px - origin).T * unit, (theirs[XY].T - origin).T * unit
    return (
        np.vstack([ours, 2 * here, np.ones(ours.shape[1])], dtype=np.float32),
        np.vstack([theirs, there, -(there**2).sum(axis=0)], dtype=np.float32),
    )
