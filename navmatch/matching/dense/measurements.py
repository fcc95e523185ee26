"""What the dense matcher measures at one pose.

A tall correlation peak is not enough: streets, furrows and rows of roofs correlate well with others of their kind.
What tells the true place is a peak that stands above the same correlation a few pixels to any side.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from navmatch.core.types import Array

EDGE_REACH = 6  # cells of two pixels
EDGE_RING = np.hypot(*np.mgrid[-EDGE_REACH : EDGE_REACH + 1, -EDGE_REACH : EDGE_REACH + 1]) >= 3
BLOCK_REACH = 3  # cells of four pixels
BLOCK_OFFSETS = np.arange(-BLOCK_REACH, BLOCK_REACH + 1)
BLOCK_RING = np.hypot(*np.meshgrid(BLOCK_OFFSETS, BLOCK_OFFSETS)) >= 2.5
CHANCE_CONSENSUS = 0.08  # the mean vote of a patch at a wrong place, since the pose is fitted to the same patches


@dataclass(frozen=True)
class Correlations:
    """All are in deviations, so that they mean the same for any size of frame or mask."""

    block_peak: float  # the blocks' correlation over a ring of wrong shifts, against their own scatter on that ring
    consensus: float  # how many patches, each by itself, fit best where the pose puts them, beyond chance
    edge_peak: float  # the correlation of pixel-sized edges, against white noise
    edge_sidelobe: float  # what that correlation comes to at wrong shifts: 1 for noise, more for a road or furrows


def block_peak(surfaces: Array, expected: Array, noise: float) -> float:
    """From each block's correlation at each shift, and the shift that the pose expects of it."""
    reach = surfaces.shape[1] // 2
    wanted = np.clip(expected[:, :, None] + BLOCK_OFFSETS, -reach, reach).astype(np.float32)
    bilinear = np.maximum(1 - np.abs(wanted[..., None] - np.arange(-reach, reach + 1, dtype=np.float32)), 0)
    around = bilinear[:, 1] @ surfaces @ bilinear[:, 0].transpose(0, 2, 1)
    ring = around[:, BLOCK_RING]
    height = (around[:, BLOCK_REACH, BLOCK_REACH] - ring.mean(axis=1)).sum()
    scatter = math.sqrt(ring.var(axis=1).sum())
    return float(height / (scatter + 0.05 * noise + 1e-6))


def consensus(errors: Array, patches: int) -> float:
    """`errors` are those of the patches that have a peak, in inlier tolerances. The nearer, the more a patch counts."""
    votes = np.clip(1.25 - errors, 0, 1).sum()
    deviation = math.sqrt(CHANCE_CONSENSUS * max(patches, 1))
    return float((votes - CHANCE_CONSENSUS * patches) / deviation)


def edge_peak_and_sidelobe(ours: Array, theirs: Array) -> tuple[float, float]:
    """`theirs` is the map's field laid over the frame's, with a margin of EDGE_REACH."""
    surface = cv2.matchTemplate(theirs, ours, cv2.TM_CCORR)
    inner = theirs[EDGE_REACH:-EDGE_REACH, EDGE_REACH:-EDGE_REACH]
    noise = math.sqrt((_power(ours) * (_power(inner) + 0.01)).sum() / 2) + 1e-6
    peak = surface[EDGE_REACH, EDGE_REACH]
    sidelobe = np.sqrt((surface[EDGE_RING] ** 2).mean())
    return float(peak / noise), float(sidelobe / noise)


def _power(field: Array) -> Array:
    return field[..., 0] ** 2 + field[..., 1] ** 2
