"""From keypoint pairs to the few poses that many of them agree on. A keypoint's shape is x, y, size and angle."""

import math
from collections.abc import Iterator
from itertools import product

import cv2
import numpy as np

from navmatch.core.geometry import angle_between, centre, turn_and_scale
from navmatch.core.types import Array, Size
from navmatch.matching.sift.settings import SIFT

AXIS_BITS = 22  # of a bin's key, for each of x and y


def agreed_poses(ours: Array, theirs: Array, weights: Array, size: Size, upright: bool) -> Iterator[tuple[int, Array]]:
    """Similarities with their numbers of inliers. Each pair of shapes votes for one pose.

    RANSAC then runs within each of the fullest bins, where the share of right pairs is high.
    """
    turns_deg = (theirs[:, 3] - ours[:, 3]) % 360
    scales = np.ones(len(ours)) if upright else theirs[:, 2] / ours[:, 2]
    arms = (centre(size) - ours[:, :2]) @ [1, 1j] * scales * np.exp(1j * np.radians(turns_deg))
    centres = theirs[:, :2] @ [1, 1j] + arms
    keys = _bins(centres, turns_deg, scales, SIFT.bin_share * math.hypot(*size), upright)
    _, bins = np.unique(keys.ravel(), return_inverse=True)
    votes = np.bincount(bins, np.tile(weights, len(keys)))
    used = np.zeros(len(ours), bool)
    for fullest in np.argsort(-votes, kind="stable")[: SIFT.bins_tried]:
        members = np.flatnonzero(bins == fullest) % len(ours)
        members = members[~used[members]]
        if len(members) < SIFT.min_votes:
            continue
        affine, agree = cv2.estimateAffinePartial2D(
            ours[members, :2],
            theirs[members, :2],
            ransacReprojThreshold=SIFT.ransac_slack * SIFT.tolerance_px,
            maxIters=SIFT.ransac_iterations,
        )
        if affine is None:
            continue
        inliers = members[agree.ravel() > 0]
        turn_deg, scale = turn_and_scale(affine)
        turned_alike = angle_between(turns_deg[inliers], turn_deg) < SIFT.max_turn_error_deg
        scaled_alike = abs(scale / scales[inliers] - 1) < SIFT.max_scale_error
        consistent = inliers[turned_alike & scaled_alike]
        count = min(len(np.unique(ours[consistent, 0])), len(np.unique(theirs[consistent, 0])))
        if count >= SIFT.min_votes:
            used[inliers] = True
            yield count, np.vstack([affine, [0, 0, 1]])


def _bins(centres: Array, turns_deg: Array, scales: Array, bin_px: float, upright: bool) -> Array:
    """Each pair falls in the two nearest bins along each axis that is open: one row of keys for each choice."""
    steps = (0,) if upright else (0, 1)
    next_row = 1 << AXIS_BITS
    keys = []
    for turn_step, scale_step in product(steps, steps):
        turn = 0 if upright else (_floor(turns_deg / 360 * SIFT.turn_bins) + turn_step) % SIFT.turn_bins
        half_octave = _floor(2 * np.log2(scales)) + scale_step
        cells = centres / (bin_px * 2 ** (half_octave / 2))
        key = (half_octave * SIFT.turn_bins + turn) * next_row**2 + _floor(cells.imag) * next_row + _floor(cells.real)
        keys += [key, key + 1, key + next_row, key + next_row + 1]
    return np.array(keys)


def _floor(values: Array) -> Array:
    return np.floor(values).astype(np.int64)
