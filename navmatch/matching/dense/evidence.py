"""How strongly a dense fit speaks for its place.

A tall correlation peak is not enough: streets, furrows and rows of roofs correlate well with others of their kind.
What tells the true place is a peak that stands above the same correlation a few pixels to any side, and above the
other peaks of the search. The weights come from a logistic regression; docs/integrity.md has the method.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from navmatch.core.types import Array

EDGE_REACH = 6  # cells of two pixels
EDGE_RING = np.hypot(*np.mgrid[-EDGE_REACH : EDGE_REACH + 1, -EDGE_REACH : EDGE_REACH + 1]) >= 3
OFFSETS = np.arange(-3, 4)
RING = np.hypot(*np.meshgrid(OFFSETS, OFFSETS)) >= 2.5


class Signs(NamedTuple):
    """All are in deviations, so that they mean the same for any size of frame or mask."""

    peak: float  # of the blocks' correlation over a ring around it, against the blocks' own scatter on that ring
    edge_peak: float  # the correlation of pixel-sized edges, against white noise
    edge_clutter: float  # what that correlation comes to at the wrong shifts


WEIGHTS = Signs(0.405, 0.325, -1.42)
BASE_NATS, EDGE_LEAD_NATS = -0.5, 0.95
OVER_REST_NATS, USUAL_OVER_REST, MOST_OVER_REST = 9.3, 1.15, 1.7
OVER_NEXT_NATS, USUAL_OVER_NEXT, MOST_OVER_NEXT = 4.6, 1.05, 1.5
MIN_OTHER_PEAKS = 4
CROWD_SHARE, USUAL_SURFACES = 0.85, 54


def nats(signs: Signs) -> float:
    edge_lead = signs.edge_peak / max(signs.edge_clutter, 1.0)
    return BASE_NATS + float(np.dot(WEIGHTS, signs)) + EDGE_LEAD_NATS * edge_lead


def standing_nats(score: float, others: Sequence[float]) -> float:
    """What a coarse peak gains or loses by comparison with the next best, in order. It never convinces by itself."""
    if len(others) < MIN_OTHER_PEAKS:
        return 0.0
    over_rest = min(score * (len(others) - 1) / sum(others[1:]), MOST_OVER_REST) - USUAL_OVER_REST
    return OVER_REST_NATS * over_rest + OVER_NEXT_NATS * (min(score / others[0], MOST_OVER_NEXT) - USUAL_OVER_NEXT)


def crowd_nats(surfaces: int) -> float:
    """Among the peaks of a larger sweep it is harder to stand out. That already pays for part of the search's size."""
    return CROWD_SHARE * math.log(max(1.0, surfaces / USUAL_SURFACES))


def block_peak(surfaces: Array, expected: Array, noise: float) -> float:
    """From each block's correlation at each shift, and the shift that the pose expects of it."""
    reach = surfaces.shape[1] // 2
    at = np.clip(expected[:, :, None] + OFFSETS, -reach, reach).astype(np.float32)
    tent = np.maximum(1 - np.abs(at[..., None] - np.arange(-reach, reach + 1, dtype=np.float32)), 0)
    around = tent[:, 1] @ surfaces @ tent[:, 0].transpose(0, 2, 1)
    ring = around[:, RING]
    return float(
        (around[:, 3, 3] - ring.mean(axis=1)).sum() / (math.sqrt(ring.var(axis=1).sum()) + 0.05 * noise + 1e-6)
    )


def edge_signs(ours: Array, theirs: Array) -> tuple[float, float]:
    """`theirs` is the map's field laid over the frame's, with a margin of EDGE_REACH."""
    surface = cv2.matchTemplate(theirs, ours, cv2.TM_CCORR)
    inner = theirs[EDGE_REACH:-EDGE_REACH, EDGE_REACH:-EDGE_REACH]
    our_power, their_power = (field[..., 0] ** 2 + field[..., 1] ** 2 for field in (ours, inner))
    noise = math.sqrt((our_power * (their_power + 0.01)).sum() / 2) + 1e-6
    return float(surface[EDGE_REACH, EDGE_REACH] / noise), float(np.sqrt((surface[EDGE_RING] ** 2).mean()) / noise)
