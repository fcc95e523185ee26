"""The integrity check: the one place where measurements become a verdict, whichever matcher made them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Generic

from navmatch.core.clock import Clock
from navmatch.core.geometry import centre, scale_at
from navmatch.core.results import NoFix, Reason
from navmatch.core.types import Size
from navmatch.imagery.sources import Source, flipped
from navmatch.matching.fit import Fit, fit
from navmatch.matching.matcher import M, Matcher
from navmatch.matching.search import Proposal, Search
from navmatch.verify.evidence import Evidence
from navmatch.verify.rivals import has_look_alike, has_rival
from navmatch.verify.settings import VERIFY
from navmatch.verify.shape import is_plausible, is_supported
from navmatch.verify.weighing import Hypothesis, Weighing

NOT_ON_MAP = NoFix(Reason.NOT_ON_MAP, "No place on the searched part of the map fits the frame well enough.")
NO_TEXTURE = NoFix(Reason.NO_TEXTURE, "The frame shows too little texture: water, cloud, darkness or a covered lens.")
REPEATED = NoFix(Reason.AMBIGUOUS, "More than one place on the map fits the frame; a position prior can decide.")
NARROW = NoFix(Reason.AMBIGUOUS, "Too small or narrow a part of the frame fits the map to place its centre.")
MIRRORED = NoFix(Reason.IMPLAUSIBLE, "The frame fits the map better when it is flipped; is the camera mirrored?")
IMPLAUSIBLE = NoFix(
    Reason.IMPLAUSIBLE, "The best fit is mirrored, collapsed or too steep for a camera that looks down."
)
FINAL = REPEATED, MIRRORED  # after these, another frame or matcher could only pick one of two answers by chance


@dataclass(frozen=True, eq=False)
class Verified:
    proposal: Proposal
    fit: Fit
    margin_nats: float  # by which its evidence passed the threshold


@dataclass(frozen=True, eq=False)
class Verifier(Generic[M]):
    """A matcher, with what its measurements are worth."""

    matcher: Matcher[M]
    evidence: Evidence[M]

    def verdicts(
        self, source: Source, search: Search, clock: Clock, past_priors: bool, near_misses: list[Hypothesis[Any]]
    ) -> Iterator[Verified | NoFix]:
        """One for each of the matcher's shortlists. `past_priors` says that the search goes past what was stated.

        `near_misses` holds the places that earlier attempts for the same frame found more than chance, and gains ours.
        """
        weighing = Weighing(self.evidence, search, source.size)
        extra_nats = VERIFY.wider_search_nats if past_priors else 0.0
        for shortlist in self.matcher.shortlists(source, search, clock):
            best, *others = weighing.hypotheses(shortlist)
            verdict: Verified | NoFix
            if best.margin_nats <= extra_nats:
                verdict = NOT_ON_MAP
            elif has_rival(best, others, near_misses, source.size):
                verdict = REPEATED
            else:
                best = weighing.sharpened(best)
                verdict = _fitted(best.proposal, best.margin_nats - extra_nats, source.size)
            # Where one prior is being doubted, another does not get to rule look-alikes out.
            if verdict and has_look_alike(best, weighing, anywhere=past_priors, clock=clock):
                verdict = REPEATED
            if verdict and self._might_be_mirrored(best) and self._fits_flipped(best, source, search, clock):
                verdict = MIRRORED
            if not verdict:
                near_misses += [each for each in (best, *others) if each.margin_nats > -VERIFY.chance_nats]
            yield verdict

    def _might_be_mirrored(self, best: Hypothesis[M]) -> bool:
        regularity = self.evidence.sidelobe(best.measured.measurements) - VERIFY.plain_sidelobe
        return best.margin_nats < min(VERIFY.mirror_nats_per_sidelobe * regularity, VERIFY.max_mirror_nats)

    def _fits_flipped(self, best: Hypothesis[M], source: Source, search: Search, clock: Clock) -> bool:
        """Whether the frame, flipped either way, fits about as well anywhere in the same area."""
        mirror = flipped(source)
        least_score = self.evidence.scrutiny.mirror_lead * best.candidate.score
        for mirror_search in _mirror_searches(search, best.proposal, source.size):
            weighing = Weighing(self.evidence, mirror_search, source.size)
            for shortlist in self.matcher.shortlists(mirror, mirror_search, clock):
                scores_higher = any(each.in_area and each.score > least_score for each in shortlist.candidates)
                if scores_higher and weighing.hypotheses(shortlist)[0].nats > best.nats - VERIFY.lead_nats:
                    return True
        return False


def _mirror_searches(search: Search, found: Proposal, size: Size) -> list[Search]:
    """A mirror keeps the scale. A flip of top for bottom is one of left for right, at the opposite heading."""
    search = replace(search, areas=(found.area,), thorough=True)
    if search.gsd_m is None:
        search = replace(search, gsd_m=scale_at(found.plane_from_frame, centre(size)), scale_error=0.1)
    if search.heading_deg is None:
        return [search]
    return [search, replace(search, heading_deg=search.heading_deg + 180)]


def _fitted(proposal: Proposal, margin_nats: float, size: Size) -> Verified | NoFix:
    if len(proposal.frame_px) < VERIFY.min_inliers:
        return NOT_ON_MAP
    fitted = fit(proposal.frame_px, proposal.plane_m, proposal.plane_from_frame, proposal.tolerance_m, size)
    if not is_plausible(fitted.plane_from_frame, size):
        return IMPLAUSIBLE
    if not is_supported(fitted, proposal.frame_px, size):
        return NARROW
    return Verified(proposal, fitted, margin_nats)
