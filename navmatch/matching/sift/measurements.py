"""What the keypoint matcher measures at one pose."""

from dataclasses import dataclass

import numpy as np

from navmatch.core.types import Array
from navmatch.matching.sift.settings import SIFT


@dataclass(frozen=True)
class PairCounts:
    inliers: int  # pairs within the tolerance, neighbours counted once
    near_misses: int  # pairs in a ring around the tolerance
    ring_area: float  # of that ring, where the tolerance's disc has 1


def count_pairs(points_px: Array, errors: Array, cluster_px: float) -> PairCounts:
    """`errors` are in tolerances."""
    inner, outer = SIFT.ring_tolerances
    clusters = np.unique(np.floor(points_px[errors < 1] / cluster_px) @ [1, 1j])
    near_misses = int(np.count_nonzero((errors > inner) & (errors < outer)))
    return PairCounts(len(clusters), near_misses, outer**2 - inner**2)
