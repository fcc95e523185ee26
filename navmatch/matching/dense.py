"""The dense matcher: sweep coarse features over every pose, then lay the map under the frame at the best few."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from navmatch.clock import Clock
from navmatch.frames import Source
from navmatch.geometry import Size, centre, scale_at
from navmatch.inference import matrix_product
from navmatch.maps import ReferenceMap
from navmatch.matching.features import Edges, Learned
from navmatch.matching.integrity import margin
from navmatch.matching.pyramid import FRAME_PX, MAX_TILES, SEARCH_LIMIT, Pyramid, Tile, level_gsd_m, level_of
from navmatch.matching.refine import TOLERANCE_PX, Refiner
from navmatch.matching.search import Area, Proposal, Search, TooLarge, best_with_rival, same_pose
from navmatch.matching.sweep import Candidate, headings, sweep, turn_frame

MAX_DIAGONAL_PX = 236
MAX_UPSAMPLING = 1.7  # of the map; a frame that covers few of its pixels is matched smaller
POLISH_PX = 240
GROUP_SURFACES = 600  # swept between two looks at the candidates
MAX_EDGE_SURFACES = 5000
CANDIDATES = 8
REFINED = 3
RIVAL_SHARE = 0.7  # of the best coarse score; below it, a candidate cannot rival a convincing one
STANDS_OUT = 1.15  # times the score of the candidates further down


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
        if self._edges and per_tile * sum(map(len, groups)) > MAX_EDGE_SURFACES:
            return
        fan = turn_frame(source, factor, turns, self.pyramid, clock)
        log_poses = search.log_poses(source.size, TOLERANCE_PX / FRAME_PX)
        best: list[Candidate] = []
        refined: dict[Candidate, Proposal] = {}
        for group in groups:
            fresh = _distinct(list(sweep(fan, group, self.pyramid, clock)), source.size)
            best = _distinct(best + fresh, source.size)
            if _stands_out(fresh):
                yield self._verified(fresh, refined, source, factor, log_poses, clock)
        if best and search.thorough and not all(candidate in refined for candidate in best[:REFINED]):
            yield self._verified(best, refined, source, factor, log_poses, clock, patient=True)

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
        self,
        candidates: Sequence[Candidate],
        refined: dict[Candidate, Proposal],
        source: Source,
        factor: float,
        log_poses: float,
        clock: Clock,
        patient: bool = False,
    ) -> Proposal:
        """Refine the first candidate; and those close behind it, where it convinces or where they may."""
        proposals: list[Proposal] = []
        for candidate in candidates[:REFINED]:
            if proposals:
                convincing = max(margin(proposal) for proposal in proposals) > 0
                if not (patient or convincing) or (convincing and candidate.score < RIVAL_SHARE * candidates[0].score):
                    break
            if candidate not in refined:
                proposal, _ = self.refiner(source, factor, clock).refine(
                    candidate.area, candidate.plane_from_frame, clock
                )
                refined[candidate] = replace(proposal, log_poses=log_poses)
            proposals.append(refined[candidate])
        proposal = best_with_rival(proposals, source.size)
        return self._polished(proposal, source, factor, clock) if margin(proposal) > 0 else proposal

    def _polished(self, proposal: Proposal, source: Source, factor: float, clock: Clock) -> Proposal:
        """Match again with more pixels, where both the frame and the map have them."""
        at_map_size = scale_at(proposal.plane_from_frame, centre(source.size)) / proposal.area.plane.gsd_m
        finer = min(at_map_size, 1.0, POLISH_PX / math.sqrt(source.size[0] * source.size[1]))
        if finer < 1.45 * factor:
            return proposal
        again, _ = self.refiner(source, finer, clock).refine(proposal.area, proposal.plane_from_frame, clock)
        again = replace(again, rival_evidence=proposal.rival_evidence, log_poses=proposal.log_poses)
        return replace(again, evidence=proposal.evidence) if margin(again) > 0 else proposal

    def refiner(self, source: Source, factor: float, clock: Clock) -> Refiner:
        picture = source.scaled(factor)
        if (Refiner, picture.size) not in source.derived:
            clock.check(self._learned.ms_per_pixel * picture.pixels.size)
            source.derived[Refiner, picture.size] = Refiner(picture, source.size, self._learned, self.pyramid.product)
        refiner: Refiner = source.derived[Refiner, picture.size]
        return refiner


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
    """The best few, without those that repeat a better one from the next level or sheet."""
    kept: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda each: -each.score):
        if not any(_repeats(candidate, other, size) for other in kept):
            kept.append(candidate)
        if len(kept) == CANDIDATES:
            break
    return kept


def _repeats(candidate: Candidate, other: Candidate, size: Size) -> bool:
    apart_m = math.dist(candidate.centre_m, candidate.area.plane.from_other(other.area.plane, other.centre_m))
    return apart_m < 16 * other.gsd_m and same_pose(
        candidate.area, candidate.plane_from_frame, other.area, other.plane_from_frame, size, slack=2.5
    )


def _stands_out(candidates: Sequence[Candidate]) -> bool:
    rest = [candidate.score for candidate in candidates[2:]]
    return bool(candidates) and (not rest or candidates[0].score > STANDS_OUT * float(np.mean(rest)))
