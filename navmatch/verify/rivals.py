"""Whether a place that has passed is the only one that fits."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from navmatch.core.geometry import angle_between, apply, centre, jacobian, turn_and_scale, zoom
from navmatch.core.types import Array, Size
from navmatch.matching.fit import errors_m
from navmatch.matching.matcher import M
from navmatch.matching.search import Proposal, Search, same_pose
from navmatch.matching.symmetry import symmetries
from navmatch.verify.settings import VERIFY
from navmatch.verify.weighing import Hypothesis, Weighing


def is_elsewhere(best: Proposal, other: Proposal, size: Size, slack: float = 1.0) -> bool:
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


def is_repeat(best: Hypothesis[Any], other: Hypothesis[Any]) -> bool:
    """Whether another place would pass by itself; or is more than chance, and not far behind."""
    if other.margin_alone_nats > 0:
        return True
    return other.margin_nats > -VERIFY.chance_nats and other.nats > VERIFY.rival_share * best.nats


def symmetric_rivals(best: Hypothesis[M], weighing: Weighing[M], anywhere: bool) -> Iterator[Hypothesis[M]]:
    """The best place, moved by what lays the frame on itself: the next row of an orchard, say.

    A search keeps only a few of hundreds of like peaks, and places each roughly, so one may stand out by luck. These
    start from its exact pose instead. `anywhere` counts those outside the searched area too.
    """
    proposal, middle = best.proposal, centre(weighing.size)
    # No symmetric place leads the search, whose scores the best one's rank holds.
    rank = replace(best.rank, score=min(best.rank.score, *best.rank.other_scores[:1], math.inf))
    measured = 0
    for pose in _symmetric_poses(best, weighing.search, weighing.size):
        if not anywhere and not proposal.area.holds(apply(pose, middle), proposal.tolerance_m, math.inf):
            continue
        rival = weighing.settled(weighing.weigh(best.candidate, rank, rank, best.candidate.measure_at(pose)))
        if _contradicts(proposal, rival.proposal):
            yield rival
        measured += 1
        if measured == VERIFY.max_symmetric_rivals:
            return


def _symmetric_poses(best: Hypothesis[M], search: Search, size: Size) -> Iterator[Array]:
    pose, picture = best.proposal.plane_from_frame, best.measured.picture
    heading_deg = turn_and_scale(jacobian(pose, centre(size)))[0]
    turns = [0, *(each for each in (1, 2, 3) if _is_searched(heading_deg + 90 * each, search))]
    frame_from_picture = zoom(*np.divide(size, picture.size))
    for symmetry in symmetries(picture, turns, VERIFY.least_symmetry):
        yield pose @ frame_from_picture @ symmetry.moved_from_picture @ np.linalg.inv(frame_from_picture)


def _is_searched(heading_deg: float, search: Search) -> bool:
    return search.heading_deg is None or angle_between(heading_deg, search.heading_deg) <= search.heading_error_deg
