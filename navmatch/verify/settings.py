"""The integrity check's settings. Evidence is in nats: minus the log of the chance that an unrelated pose fits as well.

A margin is evidence less the threshold, so a place passes when its margin is above zero.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class VerifySettings:
    # Evidence
    required_nats: float = 5.0  # beyond those that pay for the size of the search
    wider_search_nats: float = 1.0  # more, for an answer that contradicts a prior
    doubtful_nats: float = 3.5  # within this of the threshold, either way, a place gets a closer look
    closer_look_weight: float = 0.6  # of that look's evidence, beside the first's

    # Rivals
    chance_nats: float = 4.0  # a rival within this of passing is more than a search turns up by chance
    rival_share: float = 0.6  # of the best evidence, which such a rival must stay under
    lead_nats: float = 3.0  # by which the best must lead any other place
    earlier_slack: float = 2.5  # an earlier attempt's fit that failed may be a rough one of the same place
    apart_tolerances: float = 1.5  # a rival is another place if its inliers miss the best pose by this many tolerances

    # Look-alikes. A share is a look-alike's correlation of edges over the best place's.
    least_self_similarity: float = 0.17  # the part of a frame's edges that must repeat for any to be sought
    noisy_self_similarity: float = 0.1  # the same for a weak fit, since noise hides how much the ground repeats
    weak_nats: float = 8.0  # the margin below which a fit is weak
    max_look_alikes: int = 3
    least_look_alike_share: float = 0.4  # below it, one is not measured
    twin_share: float = 0.9  # above it, none need be: the edges cannot tell the two apart

    # The mirror test. Streets and rows of houses are symmetric enough to fit mirrored, though never strongly.
    plain_sidelobe: float = 1.2  # ground with a lower one is too irregular for that
    mirror_nats_per_sidelobe: float = 6.0  # the margin that a mirrored fit may reach, for each unit above it
    max_mirror_nats: float = 10.5

    # The fit
    min_inliers: int = 8  # twice what a homography needs
    min_spread: float = 0.04  # the deviation of the inliers across their narrow way, as a share of the frame's side
    max_sigma: float = 0.025  # of the centre, as a share of the frame's side
    max_stretch: float = 1.6  # of one axis against the other: a tilt of about 50 degrees
    max_depth_ratio: float = 3.0  # between the frame's corners


@dataclass(frozen=True)
class Scrutiny:
    """How far down one matcher's shortlist to measure. Shares are of the first candidate's score."""

    max_measured: int
    close_share: float  # above it, a candidate is as likely as the first to be the true place
    rival_share: float  # above it, a candidate is always measured as a rival to one that has passed
    hopeless_nats: float  # once two candidates have both missed by this, no more are measured
    mirror_lead: float  # the share that the flipped frame must reach to be measured at all


VERIFY = VerifySettings()
DENSE_SCRUTINY = Scrutiny(max_measured=3, close_share=0.92, rival_share=0.82, hopeless_nats=7.0, mirror_lead=1.05)
SIFT_SCRUTINY = Scrutiny(max_measured=4, close_share=1 / 3, rival_share=1 / 3, hopeless_nats=1e3, mirror_lead=0.0)
