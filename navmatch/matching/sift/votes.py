"""From keypoint pairs to the few poses that many of them agree on."""

import math
from collections.abc import Iterator
from itertools import product

import cv2
import numpy as np

from navmatch.core.geometry import angle_between, centre, turn_and_scale
from navmatch.core.types import Array, Size

CELL_SHARE = 0.16  # of the frame's diagonal
TURN_BINS = 12
BINS_TRIED = 12


def agreed_poses(
    ours: Array, theirs: Array, weights: Array, size: Size, scale: float | None, tolerance_px: float
) -> Iterator[tuple[int, Array]]:
    """Similarities with their numbers of inliers. Each pair of shapes (x, y, size, angle) votes for one pose.

    RANSAC then runs within each of the fullest bins, where the share of right pairs is high.
    """
    turns_deg = (theirs[:, 3] - ours[:, 3]) % 360
    scales = theirs[:, 2] / ours[:, 2] if scale is None else np.full(len(ours), scale)
    arms = (centre(size) - ours[:, :2]) @ [1, 1j] * scales * np.exp(1j * np.radians(turns_deg))
    centres = theirs[:, :2] @ [1, 1j] + arms
    keys = _bins(centres, turns_deg, scales, CELL_SHARE * math.hypot(*size), known=scale is not None)
    _, bins = np.unique(keys.ravel(), return_inverse=True)
    votes = np.bincount(bins, np.tile(weights, len(keys)))
    used = np.zeros(len(ours), bool)
    for fullest in np.argsort(-votes, kind="stable")[:BINS_TRIED]:
        members = np.flatnonzero(bins == fullest) % len(ours)
        if len(members := members[~used[members]]) < 3:
            continue
        affine, agree = cv2.estimateAffinePartial2D(
            ours[members, :2], theirs[members, :2], ransacReprojThreshold=tolerance_px, maxIters=400
        )
        if affine is None:
            continue
        inliers = members[agree.ravel() > 0]
        turn_deg, found_scale = turn_and_scale(affine)
        consistent = (angle_between(turns_deg[inliers], turn_deg) < 25) & (abs(found_scale / scales[inliers] - 1) < 0.4)
        if (count := min(len(np.unique(side[inliers[consistent], 0])) for side in (ours, theirs))) >= 3:
            used[inliers] = True
            yield count, np.vstack([affine, [0, 0, 1]])


def _bins(centres: Array, turns_deg: Array, scales: Array, cell_px: float, known: bool) -> Array:
    """Each pair falls in the two nearest bins along each axis that is open: one row of keys for each choice."""
    open_axis = (0,) if known else (0, 1)
    keys = []
    for turn_step, scale_step in product(open_axis, open_axis):
        turn = 0 if known else (np.floor(turns_deg / 360 * TURN_BINS).astype(np.int64) + turn_step) % TURN_BINS
        half_octave = np.floor(2 * np.log2(scales)).astype(np.int64) + scale_step
        cells = centres / (cell_px * (scales if known else 2 ** (half_octave / 2)))
        x, y = np.floor(cells.real).astype(np.int64), np.floor(cells.imag).astype(np.int64)
        key = ((half_octave * TURN_BINS + turn) << 44) + (y << 22) + x
        keys += [key, key + 1, key + (1 << 22), key + (1 << 22) + 1]
    return np.array(keys)
