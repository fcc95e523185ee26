"""The dense matcher: sweep coarse features over every pose, then lay the map under the frame at the best few."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from navmatch.core.clock import Clock
from navmatch.core.geometry import centre, corners, jacobian, scale_at
from navmatch.core.types import Array
from navmatch.imagery.sources import Source
from navmatch.maps import ReferenceMap
from navmatch.matching.dense.features import Coarse, Edges, Learned
from navmatch.matching.dense.measurements import Correlations
from navmatch.matching.dense.pyramid import FRAME_PX, SEARCH_LIMIT, Pyramid, Tile, level_gsd_m, level_of
from navmatch.matching.dense.refine import Refiner
from navmatch.matching.dense.settings import DENSE
from navmatch.matching.dense.sweep import Peak, best_peaks, headings, make_templates, sweep
from navmatch.matching.matcher import Measured, Shortlist
from navmatch.matching.search import Area, Search, TooLarge
from navmatch.models.runtime import matrix_product

Group = list[tuple[Area, Tile]]


class Dense:
    """Sweeps the feature `swept`. The fine stage always uses `learned`."""

    def __init__(self, reference: ReferenceMap, swept: Coarse, learned: Learned, threads: int | None) -> None:
        self._learned = learned
        self._pyramid = Pyramid(reference, swept, matrix_product(threads))

    def shortlists(self, source: Source, search: Search, clock: Clock) -> Iterator[Shortlist[Correlations]]:
        feature = self._pyramid.feature
        factor, levels = _scales(source, search)
        headings_deg = headings(search, feature)
        surfaces_per_tile = headings_deg.size * len(feature.scales)
        groups = self._groups(levels, surfaces_per_tile, known_scale=search.gsd_m is not None)
        if isinstance(feature, Edges):
            too_many = surfaces_per_tile * sum(map(len, groups)) > DENSE.max_edge_surfaces
            if too_many or (len(headings_deg) > 1 and not search.thorough):
                return
        templates = make_templates(source, factor, headings_deg, self._pyramid, clock)
        unclear = []
        for group in groups:
            peaks = best_peaks(list(sweep(templates, group, self._pyramid, clock)), source.size)
            if not any(peak.in_area for peak in peaks):
                continue
            candidates = [DenseCandidate(peak, self, source, factor, clock) for peak in peaks]
            shortlist = Shortlist(candidates, surfaces_per_tile * len(group))
            if _has_clear_leader(peaks):
                yield shortlist
            else:
                unclear.append(shortlist)
        if search.thorough:
            unclear.sort(key=lambda shortlist: -shortlist.candidates[0].score)
            yield from unclear[: DENSE.unclear_groups]

    def refiner(self, source: Source, factor: float, clock: Clock) -> Refiner:
        """The frame's fine features at one size, which are worked out once."""
        picture = source.scaled(factor)
        key = Refiner, self._learned.digest, picture.size
        if key not in source.derived:
            clock.check(self._learned.ms_per_pixel * picture.pixels.size)
            source.derived[key] = Refiner(picture, source.size, self._learned, self._pyramid.product)
        refiner: Refiner = source.derived[key]
        return refiner

    def _groups(self, levels: list[tuple[int, Area]], surfaces_per_tile: int, known_scale: bool) -> list[Group]:
        """Coarse levels first, since they are small. A level is never split, so rivals are seen together."""
        groups: list[Group] = [[]]
        previous_level = None
        for level, area in sorted(levels, key=lambda each: -each[0]):
            is_full = len(groups[-1]) * surfaces_per_tile >= DENSE.group_surfaces
            if is_full and not known_scale and level != previous_level:
                groups.append([])
            groups[-1] += [(area, tile) for tile in self._pyramid.tiles(area, level)]
            if sum(map(len, groups)) > DENSE.max_tiles:
                raise TooLarge(SEARCH_LIMIT)
            previous_level = level
        return groups


@dataclass(frozen=True, eq=False)
class DenseCandidate:
    peak: Peak
    matcher: Dense
    source: Source
    factor: float  # picture pixels for each frame pixel
    clock: Clock

    @property
    def score(self) -> float:
        return self.peak.score

    @property
    def in_area(self) -> bool:
        return self.peak.in_area

    @property
    def area(self) -> Area:
        return self.peak.area

    @property
    def centre_m(self) -> Array:
        return self.peak.centre_m

    @property
    def gsd_m(self) -> float:
        return self.peak.gsd_m * self.factor

    def measure(self) -> Measured[Correlations]:
        return self._measure(self.peak.best_guess, zoom=1.0)

    def measure_at(self, plane_from_frame: Array) -> Measured[Correlations]:
        return self._measure(plane_from_frame, zoom=1.0)

    def measure_closer(self, first: Measured[Correlations]) -> Measured[Correlations]:
        return self._measure(first.proposal.plane_from_frame, max(DENSE.closer_zoom, first.spare_zoom))

    def sharpen(self, first: Measured[Correlations]) -> Measured[Correlations] | None:
        pose = first.proposal.plane_from_frame
        pixel = self._pixel_in_map_px(pose)
        change = np.linalg.inv(self.peak.best_guess) @ pose
        at_centre = jacobian(change, centre(self.source.size))
        started_far = np.linalg.norm(at_centre - np.eye(2), 2) > DENSE.rough_change
        bend = max(np.linalg.norm(jacobian(change, corner) - at_centre, 2) for corner in corners(self.source.size))
        within_radius = self.peak.area.centre_m is not None  # such a search is small, and leaves time
        if not (started_far or bend > DENSE.rough_bend or within_radius or pixel > DENSE.rough_pixel):
            return None
        frame_has_detail = 1.5 / self.factor > DENSE.coarse_pixel
        if frame_has_detail and pixel > DENSE.coarse_pixel:
            return self.measure_closer(first)
        return self._measure(pose, zoom=1.0)

    def _measure(self, plane_from_frame: Array, zoom: float) -> Measured[Correlations]:
        refiner = self.matcher.refiner(self.source, self.factor * zoom, self.clock)
        proposal, correlations = refiner.refine(self.peak.area, plane_from_frame, self.clock)
        spare_zoom = min(self._pixel_in_map_px(proposal.plane_from_frame), DENSE.max_side_px / FRAME_PX)
        return Measured(proposal, correlations, refiner.picture, DENSE.tolerance_px / FRAME_PX, max(1.0, spare_zoom))

    def _pixel_in_map_px(self, plane_from_frame: Array) -> float:
        return scale_at(plane_from_frame, centre(self.source.size)) / self.peak.area.plane.gsd_m / self.factor


def usual_factor(source: Source) -> float:
    """Picture pixels for each frame pixel, at the size that the features suit."""
    side_px = math.sqrt(source.size[0] * source.size[1] * source.coverage)
    diagonal_px = math.hypot(*source.size) * math.sqrt(source.coverage)
    return min(FRAME_PX / side_px, DENSE.max_diagonal_px / diagonal_px)


def _scales(source: Source, search: Search) -> tuple[float, list[tuple[int, Area]]]:
    """The frame's size, and the levels at which the map may then match it."""
    factor = usual_factor(source)
    if search.gsd_m is None:
        wanted = []
        for area in search.areas:
            low, high = (round(level_of(gsd_m / factor)) for gsd_m in search.gsd_range_m(area, source.size))
            wanted += [(level, area) for level in range(low, high + 1)]
        return factor, wanted
    finest_m = min(area.plane.gsd_m for area in search.areas)
    factor = min(factor, max(DENSE.max_upsampling * search.gsd_m / finest_m, DENSE.min_shrink * factor))
    # An even number of levels, so that a wider search can use the same picture and the same middle levels.
    middle = math.floor(level_of(search.gsd_m / factor)) + 0.5
    reach = max(1, math.ceil(level_of(1 + search.scale_error) - 0.2))
    levels = range(math.ceil(middle) - reach, math.ceil(middle) + reach)
    return search.gsd_m / level_gsd_m(middle), [(level, area) for level in levels for area in search.areas]


def _has_clear_leader(peaks: Sequence[Peak]) -> bool:
    """Whether the best peak in the area leads the next one, and twice as much the rest. Too few cannot tell."""
    leader = next(peak for peak in peaks if peak.in_area)
    others = [peak.score for peak in peaks if peak is not leader]
    if len(others) < DENSE.shortlist_length // 2:
        return True
    over_next = leader.score / others[0]
    over_rest = leader.score / float(np.mean(others[1:]))
    return (over_next + 2 * over_rest) / 3 > DENSE.clear_lead
