"""Whether to believe a proposal. This is the only check, whichever matcher made it."""

import numpy as np

from navmatch.core.geometry import centre, corners, jacobian
from navmatch.core.results import NoFix, Reason
from navmatch.core.types import Size
from navmatch.matching.fit import Fit, fit
from navmatch.matching.search import Proposal

REQUIRED_NATS = 5.0  # beyond those that pay for the size of the search
RIVAL_NATS, RIVAL_LEAD_NATS = 1.0, 3.0
RIVAL_SHARE = 0.6
MIRROR_NATS_PER_REGULARITY, PLAIN_REGULARITY, MOST_MIRROR_NATS = 6.0, 1.2, 10.5
MIN_INLIERS = 8
MIN_SPREAD = 0.04  # the deviation of the inliers across their narrow way, as a share of the frame's side
MAX_SIGMA = 0.025  # of the centre, as a share of the frame's side
MAX_STRETCH = 1.6  # of one axis against the other
MAX_DEPTH_RATIO = 3.0  # between the frame's corners

NOT_ON_MAP = NoFix(Reason.NOT_ON_MAP, "No place on the searched part of the map fits the frame well enough.")
NO_TEXTURE = NoFix(Reason.NO_TEXTURE, "The frame shows too little texture: water, cloud, darkness or a covered lens.")
AMBIGUOUS = NoFix(Reason.AMBIGUOUS, "Two places on the map fit about equally well; a position prior can decide.")
NARROW = NoFix(Reason.AMBIGUOUS, "Too small or narrow a part of the frame fits the map to place its centre.")
MIRRORED = NoFix(Reason.IMPLAUSIBLE, "The frame fits the map better when it is flipped; is the camera mirrored?")
IMPLAUSIBLE = NoFix(
    Reason.IMPLAUSIBLE, "The best fit is mirrored, collapsed or too steep for a camera that looks down."
)


def margin(proposal: Proposal) -> float:
    """The nats by which the evidence passes what a search of its size could turn up by chance."""
    return proposal.evidence - proposal.log_poses - REQUIRED_NATS


def judge(proposal: Proposal, size: Size) -> Fit | NoFix:
    if margin(proposal) <= 0 or len(proposal.frame_px) < MIN_INLIERS:
        return NOT_ON_MAP
    if _might_be_mirrored(proposal) and proposal.fits_flipped():
        return MIRRORED
    lead, rival = proposal.evidence - proposal.rival_evidence, proposal.rival_evidence
    if lead < RIVAL_LEAD_NATS or (is_repeated(proposal) and rival > RIVAL_SHARE * proposal.evidence):
        return AMBIGUOUS
    fitted = fit(proposal.frame_px, proposal.plane_m, proposal.plane_from_frame, proposal.tolerance_m, size)
    if not _plausible(fitted, size):
        return IMPLAUSIBLE
    return fitted if _supported(proposal, fitted, size) else NARROW


def _might_be_mirrored(proposal: Proposal) -> bool:
    """Streets and rows of houses are symmetric enough to fit mirrored, though never strongly."""
    reach = MIRROR_NATS_PER_REGULARITY * (proposal.regularity - PLAIN_REGULARITY)
    return margin(proposal) < min(MOST_MIRROR_NATS, reach)


def _plausible(fitted: Fit, size: Size) -> bool:
    depths = corners(size) @ fitted.plane_from_frame[2, :2] + fitted.plane_from_frame[2, 2]
    if not np.isfinite(fitted.plane_from_frame).all() or not 0 < depths.max() < MAX_DEPTH_RATIO * depths.min():
        return False
    linear = jacobian(fitted.plane_from_frame, centre(size))
    return bool(np.linalg.det(linear) > 0 and np.linalg.cond(linear) < MAX_STRETCH)


def _supported(proposal: Proposal, fitted: Fit, size: Size) -> bool:
    points = proposal.frame_px[fitted.inlier]
    if len(points) < MIN_INLIERS or np.linalg.eigvalsh(np.cov((points / size).T))[0] < MIN_SPREAD**2:
        return False
    area_m2 = size[0] * size[1] * np.linalg.det(jacobian(fitted.plane_from_frame, centre(size)))
    return bool(np.linalg.eigvalsh(fitted.centre_cov_m2)[1] < MAX_SIGMA**2 * area_m2)


def is_repeated(proposal: Proposal) -> bool:
    """Whether the rival is more than chance would turn up in a search of this size."""
    return proposal.rival_evidence > proposal.log_poses + RIVAL_NATS
