"""How strongly a dense fit speaks for its place.

A tall correlation peak is not enough: streets, furrows and rows of roofs correlate well with others of their kind.
What tells the true place is a peak that stands above the same correlation a few pixels to any side.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from navmatch.imaging import Array

EDGE_REACH = 6  # cells of two pixels
EDGE_RING = np.hypot(*np.mgrid[-EDGE_REACH : EDGE_REACH + 1, -EDGE_REACH : EDGE_REACH + 1]) >= 3
OFFSETS = np.arange(-3, 4)
RING = np.hypot(*np.meshgrid(OFFSETS, OFFSETS)) >= 2.5


class Signs(NamedTuple):
    """All are in deviations, so that they mean the same for any size of frame or mask."""

    peak: float  # of the blocks' correlation over a ring around it, against the blocks' own scatter on that ring
    lead: float  # the same, over the ring's highest point
    contrast: float  # the first, against white noise
    edge_peak: float  # the correlation of pixel-sized edges, against white noise
    edge_clutter: float  # what that correlation comes to at the wrong shifts
    support: float  # the root of the number of patches that choose this pose on their own
    evenness: float  # the blocks' mean peak against their scatter: low where one landmark carries all


WEIGHTS = Signs(1.0, 0.0, -0.1, 0.48, -2.84, 0.0, 0.0)
BASE_NATS = 3.0


def nats(signs: Signs) -> float:
    return max(0.0, BASE_NATS + float(np.dot(WEIGHTS, signs)))


def block_signs(surfaces: Array, expected: Array, power: float) -> tuple[float, float, float, float]:
    """From each block's correlation at each shift, and the shift that the pose expects of it."""
    reach = surfaces.shape[1] // 2
    at = np.clip(expected[:, :, None] + OFFSETS, -reach, reach)
    tent = np.maximum(1 - np.abs(at[..., None] - np.arange(-reach, reach + 1)), 0).astype(np.float32)
    around = tent[:, 1] @ surfaces @ tent[:, 0].transpose(0, 2, 1)
    middle, ring = around[:, 3, 3], around[:, RING]
    heights = middle - ring.mean(axis=1)
    noise = math.sqrt(power) + 1e-6
    scatter = math.sqrt(ring.var(axis=1).sum()) + 0.05 * noise
    return (
        float(heights.sum() / scatter),
        float((middle.sum() - ring.sum(axis=0).max()) / scatter),
        float(heights.sum() / noise),
        float(heights.sum() / (np.linalg.norm(heights) + 1e-6)),
    )


def edge_signs(ours: Array, theirs: Array) -> tuple[float, float]:
    """`theirs` is the map's field laid over the frame's, with a margin of EDGE_REACH."""
    surface = cv2.matchTemplate(theirs, ours, cv2.TM_CCORR)
    inner = theirs[EDGE_REACH:-EDGE_REACH, EDGE_REACH:-EDGE_REACH]
    our_power, their_power = (field[..., 0] ** 2 + field[..., 1] ** 2 for field in (ours, inner))
    noise = math.sqrt((our_power * (their_power + 0.01)).sum() / 2) + 1e-6
    return float(surface[EDGE_REACH, EDGE_REACH] / noise), float(np.sqrt((surface[EDGE_RING] ** 2).mean()) / noise)
