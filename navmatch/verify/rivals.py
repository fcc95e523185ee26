"""Whether a place that has passed is the only one that fits."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from navmatch.core.clock import Clock
from navmatch.core.geometry import angle_between, apply, centre, jacobian, turn_and_scale
from navmatch.core.types import Size
from navmatch.matching.fit import errors_m
from navmatch.matching.look_alikes import look_alikes, self_similarity
from navmatch.matching.matcher import M
from navmatch.matching.search import Proposal, Search, same_pose
from navmatch.verify.evidence import Rank
from navmatch.verify.settings import VERIFY
from navmatch.verify.weighing import Hypothesis, Weighing


def has_rival(
    best: Hypothesis[M], others: Sequence[Hypothesis[M]], near_misses: Sequence[Hypothesis[Any]], size: Size
) -> bool:
    """`others` are of the same shortlist, and `near_misses` of earlier attempts."""
    rivals = [each for each in others if _is_elsewhere(best.proposal, each.proposal, size, slack=1.0)]
    rivals += [each for each in near_misses if _is_elsewhere(best.proposal, each.proposal, size, VERIFY.earlier_slack)]
    return any(_is_repeat(best, rival) for rival in rivals)


def _is_elsewhere(best: Proposal, other: Proposal, size: Size, slack: float) -> bool:
    if same_pose(best.area, best.plane_from_frame, other.area, other.plane_from_frame, size, slack):
        return False
    return _contradicts(best, other)


def _contradicts(best: Proposal, other: Proposal) -> bool:
    """False where the other's inliers fit the best pose too: it is then a poor fit of the same place."""
    inlier = errors_m(other.plane_from_frame, other.frame_px, other.plane_m) < other.tolerance_m
    if not inlier.any():
        return True
    plane_m = best.area.plane.from_other(other.area.plane, other.plane_m[inlier])
    errors = errors_m(best.plane_from_frame, other.frame_px[inlier], plane_m)
    return bool(np.median(errors) > VERIFY.apart_tolerances * best.tolerance_m)


def _is_repeat(best: Hypothesis[Any], other: Hypothesis[Any]) -> bool:
    """Whether another place would pass by itself, is about as good, or is more than chance and not far behind."""
    if other.margin_alone_nats > 0 or best.nats - other.nats < VERIFY.lead_nats:
        return True
    return other.margin_nats > -VERIFY.chance_nats and other.nats > VERIFY.rival_share * best.nats


def has_look_alike(best: Hypothesis[M], weighing: Weighing[M], anywhere: bool, clock: Clock) -> bool:
    """Whether a frame that resembles itself also fits near its best place. `anywhere` counts past the area too."""
    proposal, picture, size = best.proposal, best.measured.picture, weighing.size
    shares = self_similarity(picture, _searched_turns(proposal, weighing.search, size))
    least = VERIFY.noisy_self_similarity if best.margin_nats < VERIFY.weak_nats else VERIFY.least_self_similarity
    turns = [each for each, share in shares.items() if share > least]
    if not turns:
        return False
    alike = (
        each
        for each in look_alikes(picture, proposal, size, turns, clock)
        if anywhere or proposal.area.holds(apply(each.plane_from_frame, centre(size)), proposal.tolerance_m, math.inf)
    )
    rank = _as_runner_up(best.rank)
    for each in islice(alike, VERIFY.max_look_alikes):
        if each.share > VERIFY.twin_share:
            return True
        if each.share < VERIFY.least_look_alike_share:
            break
        measured = best.candidate.measure_at(each.plane_from_frame)
        rival = weighing.settled(weighing.weigh(best.candidate, rank, rank, measured))
        if _contradicts(proposal, rival.proposal) and _is_repeat(best, rival):
            return True
    return False


def _as_runner_up(rank: Rank) -> Rank:
    """The search may have lost a look-alike, which is then taken to have scored as well as the best's nearest rival."""
    if not rank.other_scores or rank.other_scores[0] > rank.score:
        return rank
    return replace(rank, score=rank.other_scores[0], other_scores=[rank.score, *rank.other_scores[1:]])


def _searched_turns(found: Proposal, search: Search, size: Size) -> list[int]:
    """The clockwise quarter turns of a pose that the search allows, and always none."""
    if search.heading_deg is None:
        return [0, 1, 2, 3]
    heading_deg = turn_and_scale(jacobian(found.plane_from_frame, centre(size)))[0]
    off_deg = {turns: angle_between(heading_deg + 90 * turns, search.heading_deg) for turns in (1, 2, 3)}
    return [0, *(turns for turns, off in off_deg.items() if off <= search.heading_error_deg)]
