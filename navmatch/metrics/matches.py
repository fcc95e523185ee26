"""A fix's matches against a known homography."""

import numpy as np

from navmatch.core.geometry import apply, corners
from navmatch.core.results import Fix
from navmatch.core.types import Array, Size

CORRECT_PX = 3.0


def count_correct(frame_px: Array, map_px: Array, truth: Array) -> tuple[int, float]:
    """The distinct correct matches, and the share of all that is correct. A point used twice counts once."""
    correct = np.hypot(*(apply(truth, frame_px) - map_px).T) <= CORRECT_PX
    distinct = min(len(np.unique(np.round(side[correct], 1) @ [1, 1j])) for side in (frame_px, map_px))
    return distinct, float(correct.mean()) if len(correct) else 0.0


def score_matches(fix: Fix, truth: Array, size: Size) -> dict[str, float]:
    """Before RANSAC, only matches found without the pose's help count."""
    pairs, scores = fix.correspondences, dict[str, float]()
    for name, chosen in (("before", ~pairs.guided), ("after", pairs.inlier)):
        correct, precision = count_correct(pairs.frame_px[chosen], pairs.map_px[chosen], truth)
        scores |= {f"correct_{name}": correct, f"precision_{name}": precision}
    misses = apply(np.array(fix.homography), corners(size)) - apply(truth, corners(size))
    return scores | {"corner_error_px": float(np.hypot(*misses.T).mean())}
