"""The dense matcher: sweep coarse features over every pose, then lay the map under the frame at the best few."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from navmatch.core.clock import Clock
from navmatch.core.geometry import centre, jacobian, scale_at
from navmatch.core.types import Size
from navmatch.imagery.sources import Source, flipped
from navmatch.maps import ReferenceMap
from navmatch.matching.dense.evidence import MIN_OTHER_PEAKS, crowd_nats, standing_nats
from navmatch.matching.dense.features import Edges, Learned
from navmatch.matching.dense.pyramid import FRAME_PX, MAX_TILES, SEARCH_LIMIT, Pyramid, Tile, level_gsd_m, level_of
from navmatch.matching.dense.refine import TOLERANCE_PX, Refiner
from navmatch.matching.dense.sweep import Candidate, headings, sweep, turn_frame
from navmatch.matching.search import Area, Proposal, Search, TooLarge, best_with_rival, same_pose
from navmatch.models.runtime import matrix_product
from navmatch.verify.integrity import RIVAL_LEAD_NATS, margin

MAX_DIAGONAL_PX = 236
MAX_UPSAMPLING = 1.7  # of the map; a frame that covers few of its pixels is matched smaller
GROUP_SURFACES = 600  # swept between two looks at the candidates
MAX_EDGE_SURFACES = 3000
CANDIDATES = 8
REFINED = 3
DOUBTFUL_GROUPS = 3
RIVAL_SHARE = 0.82  # of the best coarse score; below it, a candidate cannot rival a convincing one
CLOSE_SHARE = 0.92  # above it, a candidate is as likely as the best
STANDS_OUT_NATS = 1.4
EDGE_SWEEP_NATS = 3.0  # chance peaks of that feature owe nothing to the learned one, and fare worse under it
MIN_LOG_POSES = 9.0  # the evidence was not calibrated on smaller searches
DOUBTFUL_NATS = 3.5  # within this of convincing, either way, the frame is matched again with more pixels
SECOND_LOOK, SECOND_LOOK_WEIGHT = 1.38, 0.6
# Our pixel in map pixels, past which precision is worth a second pass: at the same size, and at a larger one.
SECOND_PASS_PIXEL, COARSE_PIXEL = 1.35, 2.8
MIRROR_LEAD = 1.05
SECOND_PASS_CHANGE = 0.07  # of turn and scale together, by which the coarse pose was off
POLISH_PX = 300


class Dense:
    """`edges` sweeps the untrained feature instead of the learned one."""

    def __init__(self, reference: ReferenceMap, threads: int | None, edges: bool = False) -> None:
        self._learned, self._edges = Learned(threads), edges
        self.pyramid = Pyramid(reference, Edges() if edges else self._learned, matrix_product(threads))

    def propose(self, source: Source, search: Search, clock: Clock) -> Iterator[Proposal]:
        factor, levels = _scales(source, search)
        turns = headings(search, self.pyramid.feature)
        per_tile = turns.size * len(self.pyramid.feature.scales)
        groups = self._groups(levels, per_tile, known_scale=search.gsd_m is not None)
        if self._edges and (
            per_tile * sum(map(len, groups)) > MAX_EDGE_SURFACES or (len(turns) > 1 and not search.thorough)
        ):
            return
        fan = turn_frame(source, factor, turns, self.pyramid, clock)
        doubtful: list[tuple[list[Candidate], float]] = []
        for group in groups:
            peaks = _distinct(list(sweep(fan, group, self.pyramid, clock)), source.size)
            if (best := next((peak for peak in peaks if peak.wanted), None)) is None:
                continue
            credit = EDGE_SWEEP_NATS if self._edges else crowd_nats(per_tile * len(group))
            if len(peaks) <= MIN_OTHER_PEAKS or _standing(best, peaks) > STANDS_OUT_NATS:
                yield self._verified(peaks, credit, source, factor, search, clock)
            else:
                doubtful.append((peaks, credit))
        # No peak stood out, as among rows of like houses. A closer look may still tell.
        for peaks, credit in sorted(doubtful, key=lambda each: -each[0][0].score)[: DOUBTFUL_GROUPS * search.thorough]:
            yield self._verified(peaks, credit, source, factor, search, clock)

    def _groups(
        self, levels: list[tuple[int, Area]], per_tile: int, known_scale: bool
    ) -> list[list[tuple[Area, Tile]]]:
        """Coarse levels first, since they are small. A level is never split, so rivals are seen together."""
        groups: list[list[tuple[Area, Tile]]] = [[]]
        total, previous = 0, None
        for level, area in sorted(levels, key=lambda each: -each[0]):
            if not known_scale and level != previous and len(groups[-1]) * per_tile >= GROUP_SURFACES:
                groups.append([])
            tiles, previous = self.pyramid.tiles(area, level), level
            groups[-1] += [(area, tile) for tile in tiles]
            if (total := total + len(tiles)) > MAX_TILES:
                raise TooLarge(SEARCH_LIMIT)
        return groups

    def _verified(
        self, peaks: Sequence[Candidate], credit: float, source: Source, factor: float, search: Search, clock: Clock
    ) -> Proposal:
        """Refine the first candidate; and those behind it that could rival it, or take its place."""
        proposals: list[Proposal] = []
        candidates = [peak for peak in peaks if peak.wanted][:REFINED]
        for candidate in candidates:
            convincing = any(margin(proposal) > 0 for proposal in proposals)
            if candidate.score < candidates[0].score * (RIVAL_SHARE if convincing else CLOSE_SHARE):
                break
            if (
                len(proposals) == 2
                and not convincing
                and not any(margin(each) > -2 * DOUBTFUL_NATS for each in proposals)
            ):
                break
            more_nats = _standing(candidate, peaks) + credit
            first = self.refiner(source, factor, clock).refine(candidate.area, candidate.best_guess, clock)
            log_poses = search.log_poses(
                candidate.area, candidate.plane_from_frame, source.size, TOLERANCE_PX / FRAME_PX
            )
            first = replace(first, evidence=first.evidence + more_nats, log_poses=max(log_poses, MIN_LOG_POSES))
            proposals.append(
                first if convincing else self._looked_again(first, candidate, more_nats, source, factor, clock)
            )
        best = best_with_rival(proposals, source.size)
        flip_test = partial(self._fits_flipped, best, candidates[0].score, credit, source, factor, search, clock)
        return replace(best, fits_flipped=flip_test)

    def _fits_flipped(
        self, best: Proposal, score: float, credit: float, source: Source, factor: float, search: Search, clock: Clock
    ) -> bool:
        """Whether the frame, flipped either way, sweeps to a higher peak that also bears a closer look."""
        gsd_m = scale_at(best.plane_from_frame, centre(source.size))
        turns = headings(search, self.pyramid.feature)
        if search.heading_deg is not None:
            turns = np.vstack([turns, turns + 180])
        level = math.floor(level_of(gsd_m / factor))
        tiles = [(best.area, tile) for each in (level, level + 1) for tile in self.pyramid.tiles(best.area, each)]
        fan = turn_frame(mirror := flipped(source), factor, turns, self.pyramid, clock)
        peaks = _distinct(list(sweep(fan, tiles, self.pyramid, clock)), source.size)
        if not any(peak.wanted and peak.score > MIRROR_LEAD * score for peak in peaks):
            return False
        return self._verified(peaks, credit, mirror, factor, search, clock).evidence > best.evidence - RIVAL_LEAD_NATS

    def _looked_again(
        self, first: Proposal, candidate: Candidate, more_nats: float, source: Source, factor: float, clock: Clock
    ) -> Proposal:
        """A second pass settles a doubtful fit, and sharpens a convincing one that has more to give."""
        pixel = scale_at(first.plane_from_frame, centre(source.size)) / first.area.plane.gsd_m / factor
        most = min(pixel, POLISH_PX / FRAME_PX)  # more than this would only be enlarged
        doubtful = -DOUBTFUL_NATS * max(1.0, most) < margin(first) < DOUBTFUL_NATS
        if not doubtful and not (margin(first) > 0 and _is_rough(first, candidate, pixel, source.size)):
            return first
        zoom = max(SECOND_LOOK, most) if doubtful or min(pixel, 1.5 / factor) > COARSE_PIXEL else 1
        second = self.refiner(source, factor * zoom, clock).refine(first.area, first.plane_from_frame, clock)
        second = replace(second, evidence=second.evidence + more_nats, log_poses=first.log_poses)
        evidence = first.evidence + doubtful * SECOND_LOOK_WEIGHT * (second.evidence - first.evidence)
        return replace(second if margin(second) > 0 else first, evidence=evidence)

    def refiner(self, source: Source, factor: float, clock: Clock) -> Refiner:
        picture = source.scaled(factor)
        if (Refiner, picture.size) not in source.derived:
            clock.check(self._learned.ms_per_pixel * picture.pixels.size)
            source.derived[Refiner, picture.size] = Refiner(picture, source.size, self._learned, self.pyramid.product)
        refiner: Refiner = source.derived[Refiner, picture.size]
        return refiner


def _is_rough(first: Proposal, candidate: Candidate, pixel: float, size: Size) -> bool:
    """`pixel` is ours, in the map's. A search within a radius is small, and always leaves time for a second pass."""
    change = jacobian(np.linalg.inv(candidate.best_guess) @ first.plane_from_frame, centre(size))
    started_far = float(np.linalg.norm(change - np.eye(2), 2)) > SECOND_PASS_CHANGE
    return started_far or pixel > SECOND_PASS_PIXEL or first.area.centre_m is not None


def usual_factor(source: Source) -> float:
    """Picture pixels for each frame pixel, at the size that the features suit."""
    area_px = source.size[0] * source.size[1] * source.coverage
    return min(FRAME_PX / math.sqrt(area_px), MAX_DIAGONAL_PX / math.hypot(*source.size) / math.sqrt(source.coverage))


def _scales(source: Source, search: Search) -> tuple[float, list[tuple[int, Area]]]:
    """The frame's size, and the levels at which the map may then match it."""
    factor, wanted = usual_factor(source), []
    if search.gsd_m is None:
        for area in search.areas:
            low, high = (round(level_of(gsd_m / factor)) for gsd_m in search.gsd_range_m(area, source.size))
            wanted += [(level, area) for level in range(low, high + 1)]
        return factor, wanted
    finest_m = min(area.plane.gsd_m for area in search.areas)
    factor = min(factor, max(MAX_UPSAMPLING * search.gsd_m / finest_m, 0.6 * factor))
    # An even number of levels, so that a wider search can use the same picture and the same middle levels.
    middle = math.floor(level_of(search.gsd_m / factor)) + 0.5
    reach = max(1, math.ceil(level_of(1 + search.scale_error) - 0.2))
    levels = range(math.ceil(middle) - reach, math.ceil(middle) + reach)
    return search.gsd_m / level_gsd_m(middle), [(level, area) for level in levels for area in search.areas]


def _distinct(candidates: list[Candidate], size: Size) -> list[Candidate]:
    """The best few, without those that repeat a better one from the next level or sheet; and a few that are wanted."""
    kept: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda each: -each.score):
        if better := next((other for other in kept if _repeats(candidate, other, size)), None):
            better.twins.extend([candidate] * (candidate.area is better.area and candidate.gsd_m != better.gsd_m))
        elif len(kept) < CANDIDATES or candidate.wanted:
            kept.append(candidate)
        if len(kept) >= CANDIDATES and any(each.wanted for each in kept):
            break
    return kept


def _repeats(candidate: Candidate, other: Candidate, size: Size) -> bool:
    apart_m = math.dist(candidate.centre_m, candidate.area.plane.from_other(other.area.plane, other.centre_m))
    return apart_m < 16 * other.gsd_m and same_pose(
        candidate.area, candidate.plane_from_frame, other.area, other.plane_from_frame, size, slack=2.5
    )


def _standing(candidate: Candidate, peaks: Sequence[Candidate]) -> float:
    return standing_nats(candidate.score, [peak.score for peak in peaks if peak is not candidate])
