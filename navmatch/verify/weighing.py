"""Which candidates of a shortlist to measure, and what each comes to against the threshold."""

import math
from dataclasses import dataclass, replace
from typing import Generic

from navmatch.core.types import Size
from navmatch.matching.matcher import Candidate, M, Measured, Shortlist
from navmatch.matching.search import Proposal, Search
from navmatch.verify.evidence import Evidence, Rank
from navmatch.verify.settings import VERIFY


@dataclass(frozen=True, eq=False)
class Hypothesis(Generic[M]):
    """A candidate that has been measured and weighed."""

    candidate: Candidate[M]
    rank: Rank
    measured: Measured[M]
    nats: float
    outranked_nats: float  # what it would gain if the leader's ground were not on the map
    threshold_nats: float
    looked_twice: bool

    @property
    def margin_nats(self) -> float:
        return self.nats - self.threshold_nats

    @property
    def margin_alone_nats(self) -> float:
        return self.margin_nats + self.outranked_nats

    @property
    def proposal(self) -> Proposal:
        return self.measured.proposal


@dataclass(frozen=True, eq=False)
class Weighing(Generic[M]):
    """Weighs the candidates of one search for a frame of `size`."""

    evidence: Evidence[M]
    search: Search
    size: Size

    def hypotheses(self, shortlist: Shortlist[M]) -> list[Hypothesis[M]]:
        """The first candidate, and those behind it that could rival it or take its place. Best first."""
        scrutiny = self.evidence.scrutiny
        leader, *followers = [candidate for candidate in shortlist.candidates if candidate.in_area]
        weighed = [self.settled(self.first_look(leader, shortlist))]
        for candidate in followers:
            if len(weighed) == scrutiny.max_measured:
                break
            best = max(weighed, key=lambda each: each.margin_nats)
            share = candidate.score / leader.score
            if best.margin_nats > 0:
                alone = self._rank_alone(candidate, shortlist)
                could_pass = self.evidence.could_pass(alone, best.rank.score, best.margin_nats)
                worth_it = could_pass or share >= scrutiny.rival_share
            else:
                hopeless = len(weighed) >= 2 and best.margin_nats <= -scrutiny.hopeless_nats
                worth_it = share >= scrutiny.close_share and not hopeless
            if worth_it:
                weighed.append(self.settled(self.first_look(candidate, shortlist)))
        return sorted(weighed, key=lambda each: -each.nats)

    def first_look(self, candidate: Candidate[M], shortlist: Shortlist[M]) -> Hypothesis[M]:
        others = [other.score for other in shortlist.candidates if other is not candidate]
        rank = Rank(candidate.score, others, shortlist.surfaces)
        return self.weigh(candidate, rank, self._rank_alone(candidate, shortlist), candidate.measure())

    def weigh(self, candidate: Candidate[M], rank: Rank, alone: Rank, measured: Measured[M]) -> Hypothesis[M]:
        proposal = measured.proposal
        log_poses = self.search.log_poses(proposal.area, proposal.plane_from_frame, self.size, measured.tolerance_share)
        threshold_nats = max(log_poses, self.evidence.min_log_poses) + VERIFY.required_nats
        nats = self.evidence.nats(measured.measurements, rank)
        outranked_nats = max(0.0, self.evidence.nats(measured.measurements, alone) - nats)
        return Hypothesis(candidate, rank, measured, nats, outranked_nats, threshold_nats, looked_twice=False)

    def settled(self, first: Hypothesis[M]) -> Hypothesis[M]:
        """Near the threshold, with a closer look. The more detail that adds, the farther it can lift a place."""
        if not -VERIFY.doubtful_nats * first.measured.spare_zoom < first.margin_alone_nats < VERIFY.doubtful_nats:
            return first
        return self.with_closer_look(first)

    def with_closer_look(self, first: Hypothesis[M]) -> Hypothesis[M]:
        closer = first.candidate.measure_closer(first.measured)
        if closer is None:
            return first
        closer_nats = self.evidence.nats(closer.measurements, first.rank)
        nats = first.nats + VERIFY.closer_look_weight * (closer_nats - first.nats)
        measured = closer if closer_nats > first.threshold_nats else first.measured
        return replace(first, measured=measured, nats=nats, looked_twice=True)

    def sharpened(self, passed: Hypothesis[M]) -> Hypothesis[M]:
        """With more precise points, where the matcher has them and they too would pass. The evidence stays."""
        sharper = None if passed.looked_twice else passed.candidate.sharpen(passed.measured)
        if sharper is None or self.evidence.nats(sharper.measurements, passed.rank) <= passed.threshold_nats:
            return passed
        return replace(passed, measured=sharper, looked_twice=True)

    def _rank_alone(self, candidate: Candidate[M], shortlist: Shortlist[M]) -> Rank:
        """As if the leader's ground were not on the map. That cannot be for a candidate that stands on part of it."""
        leader = next(each for each in shortlist.candidates if each.in_area)
        others = [each for each in shortlist.candidates if each is not candidate]
        if self._overlap(candidate, leader):
            return Rank(candidate.score, [each.score for each in others], shortlist.surfaces)
        scores = [each.score for each in others if not self._overlap(each, leader)]
        # Peaks that did not make the list would move up onto it, and score no more than its last.
        scores += [shortlist.candidates[-1].score] * (len(others) - len(scores))
        return Rank(candidate.score, scores, shortlist.surfaces)

    def _overlap(self, candidate: Candidate[M], leader: Candidate[M]) -> bool:
        if candidate is leader:
            return True
        centre_m = leader.area.plane.from_other(candidate.area.plane, candidate.centre_m)
        return math.dist(centre_m, leader.centre_m) < leader.gsd_m * min(self.size)
