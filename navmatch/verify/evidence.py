"""From a matcher's measurements to nats: minus the log of the chance that one unrelated pose fits as well."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

from navmatch.matching.dense.measurements import Correlations
from navmatch.matching.sift.measurements import PairCounts
from navmatch.verify.calibration import Calibration
from navmatch.verify.settings import DENSE_SCRUTINY, SIFT_SCRUTINY, VERIFY, Scrutiny

M_contra = TypeVar("M_contra", contravariant=True)


@dataclass(frozen=True)
class Rank:
    """How a candidate stood in the search that found it."""

    score: float
    other_scores: Sequence[float]  # best first
    surfaces: int


class Evidence(Protocol[M_contra]):
    """Everything that the check must know of one matcher. None of it has a default."""

    @property
    def scrutiny(self) -> Scrutiny: ...

    @property
    def min_log_poses(self) -> float:
        """The smallest search for which the nats hold. A smaller one is charged as much."""

    def nats(self, measurements: M_contra, rank: Rank) -> float: ...

    def could_pass(self, rank: Rank, best_score: float, best_margin_nats: float) -> bool:
        """False only where a candidate so ranked hardly ever passes, and need not be measured as the best's rival."""

    def sidelobe(self, measurements: M_contra) -> float:
        """How well the frame fits at wrong shifts too: 1 for noise, more for regular ground."""


class DenseEvidence:
    """A weighted sum of terms, whose weights `navmatch calibrate` fits."""

    scrutiny = DENSE_SCRUTINY
    min_log_poses = 9.0

    CHANCE_MARGIN_NATS = -14.0  # of a peak that stands out from nothing
    MIN_OTHER_PEAKS = 4  # with fewer, a lead says nothing
    # A lead counts from what the best chance peak usually has. It is capped, so that it never convinces by itself.
    LEAD_OVER_NEXT = 1.05, 1.5
    LEAD_OVER_REST = 1.15, 1.7
    LEAST_PASSING_LEAD = 0.3  # both together; one passing place in twenty has less, and few chance peaks have more
    USUAL_SURFACES = 54  # of a search with priors on a small map

    def __init__(self, calibration: Calibration, swept_edges: bool) -> None:
        self._weights = calibration.weights
        self._swept_edges = swept_edges

    def nats(self, measurements: Correlations, rank: Rank) -> float:
        return sum(self._weights[name] * value for name, value in self.terms(measurements, rank).items())

    def could_pass(self, rank: Rank, best_score: float, best_margin_nats: float) -> bool:
        if len(rank.other_scores) < self.MIN_OTHER_PEAKS:
            return True
        # For one frame, the margin rises about evenly with the score, from the last peak's to the best's.
        scores = min(rank.other_scores), best_score
        likely_nats = np.interp(rank.score, scores, (self.CHANCE_MARGIN_NATS, best_margin_nats))
        return bool(likely_nats > -VERIFY.doubtful_nats) and sum(self._leads(rank)) > self.LEAST_PASSING_LEAD

    def sidelobe(self, measurements: Correlations) -> float:
        return measurements.edge_sidelobe

    def terms(self, measurements: Correlations, rank: Rank) -> dict[str, float]:
        over_next, over_rest = self._leads(rank)
        # It is harder to lead the peaks of a larger sweep, and that already pays for part of the search's size.
        log_surfaces = math.log(max(1.0, rank.surfaces / self.USUAL_SURFACES))
        return {
            "constant": 1.0,
            "block_peak": measurements.block_peak,
            "consensus": measurements.consensus,
            "edge_peak": measurements.edge_peak,
            "edge_sidelobe": measurements.edge_sidelobe,
            "edge_peak_over_sidelobe": measurements.edge_peak / max(measurements.edge_sidelobe, 1.0),
            "lead_over_next": over_next,
            "lead_over_rest": over_rest,
            "log_surfaces": 0.0 if self._swept_edges else log_surfaces,
            "swept_edges": 1.0 if self._swept_edges else 0.0,
        }

    def _leads(self, rank: Rank) -> tuple[float, float]:
        if len(rank.other_scores) < self.MIN_OTHER_PEAKS:
            return 0.0, 0.0
        following, *rest = rank.other_scores
        over_next = _capped(rank.score / following, *self.LEAD_OVER_NEXT)
        over_rest = _capped(rank.score * len(rest) / sum(rest), *self.LEAD_OVER_REST)
        return over_next, over_rest


class SiftEvidence:
    """The Poisson deviance of the inliers, against the number that the near misses predict. It needs no fitting."""

    scrutiny = SIFT_SCRUTINY
    min_log_poses = 0.0

    PRIOR_MISSES = 8  # added to the count, so that an empty ring does not make every inlier a wonder
    CHANCE_VOTES = 3  # any map offers some poses with this many
    DISCOUNT = 0.9  # the pose was fitted to the same pairs
    STREET_SIDELOBE = 2.55  # keypoints do not measure one, so the ground is taken to be as regular as streets

    def nats(self, measurements: PairCounts, rank: Rank) -> float:
        found = measurements.inliers
        expected = (measurements.near_misses + self.PRIOR_MISSES) / measurements.ring_area
        if found <= expected:
            return 0.0
        return self.DISCOUNT * (found * math.log(found / expected) - (found - expected))

    def could_pass(self, rank: Rank, best_score: float, best_margin_nats: float) -> bool:
        return rank.score > self.CHANCE_VOTES

    def sidelobe(self, measurements: PairCounts) -> float:
        return self.STREET_SIDELOBE


def _capped(lead: float, usual: float, most: float) -> float:
    return min(lead, most) - usual
