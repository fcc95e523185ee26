"""The paper's matcher: SIFT, a ratio test and RANSAC; then a second pass, guided by the pose, that measures it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from navmatch.core.clock import Clock
from navmatch.core.geometry import apply, centre, jacobian, similarity, turn_and_scale, zoom
from navmatch.core.types import Array
from navmatch.imagery.sources import Source
from navmatch.maps import ReferenceMap
from navmatch.matching.matcher import Shortlist
from navmatch.matching.search import Area, Proposal, Search, TooLarge
from navmatch.matching.sift import keypoints, stored
from navmatch.matching.sift.guided import SiftCandidate, View
from navmatch.matching.sift.measurements import PairCounts
from navmatch.matching.sift.settings import SIFT
from navmatch.matching.sift.votes import agreed_poses
from navmatch.models.runtime import Product, matrix_product


class Sift:
    """`as_fallback` is for when another matcher has failed.

    A quick first try with a few keypoints would then be wasted, and a library that holds none is not made to wait.
    """

    def __init__(self, reference: ReferenceMap, threads: int | None, as_fallback: bool) -> None:
        self._reference = reference
        self._product = matrix_product(threads)
        self._strongest_first = not as_fallback
        self._idle = as_fallback and reference.store is not None and not stored.keeps_keypoints(reference)

    def shortlists(self, source: Source, search: Search, clock: Clock) -> Iterator[Shortlist[PairCounts]]:
        if self._idle:
            return
        job = _Job(self._reference, self._product, source, search, clock)
        passes = job.upright_passes(self._strongest_first) if _is_narrow(search) else job.oriented_passes()
        for candidates in passes:
            if candidates:
                yield Shortlist(candidates, surfaces=1)


def _is_narrow(search: Search) -> bool:
    """Whether upright descriptors of one size cover the whole search."""
    if search.heading_deg is None or search.gsd_m is None:
        return False
    return 2 * search.heading_error_deg <= SIFT.upright_span_deg and 1 + search.scale_error <= SIFT.upright_span_scale


@dataclass(frozen=True, eq=False)
class _Job:
    """One frame's search."""

    reference: ReferenceMap
    product: Product
    source: Source
    search: Search
    clock: Clock

    def upright_passes(self, strongest_first: bool) -> Iterator[list[SiftCandidate]]:
        search = self.search
        assert search.gsd_m is not None
        if strongest_first or not search.thorough:
            views = [self._at_scale(area, search.gsd_m, search.heading_deg, SIFT.strongest) for area in search.areas]
            yield self._candidates(views)
            if not search.thorough or all(view.ours.shape[1] < SIFT.strongest for view in views):
                return
        yield self._candidates([self._at_scale(area, search.gsd_m, search.heading_deg) for area in search.areas])

    def oriented_passes(self) -> Iterator[list[SiftCandidate]]:
        for views in self._oriented_views():
            candidates = self._candidates(views)
            yield candidates
            if candidates:
                yield self._upright_again(candidates)

    def _oriented_views(self) -> Iterator[list[View]]:
        if self.search.gsd_m is not None:
            yield [self._at_scale(area, self.search.gsd_m, None) for area in self.search.areas]
            return
        longest_px = max(self.source.size)
        for share in SIFT.blind_shares:
            factor = round(share * min(longest_px, SIFT.blind_side_px)) / longest_px
            yield [
                self._view(area, area.plane.gsd_m, factor, SIFT.blind_side_px, None, None) for area in self.search.areas
            ]

    def _upright_again(self, candidates: list[SiftCandidate]) -> list[SiftCandidate]:
        """A weak answer's heading and scale serve as priors, under which many more keypoints match."""
        measured = [candidate.measure() for candidate in candidates if candidate.is_measured]
        measured = measured or [candidates[0].measure()]
        best = max(measured, key=lambda each: each.measurements.inliers).proposal
        heading_deg, gsd_m = turn_and_scale(jacobian(best.plane_from_frame, centre(self.source.size)))
        return self._candidates([self._at_scale(area, gsd_m, heading_deg) for area in self.search.areas])

    def _at_scale(self, area: Area, gsd_m: float, heading_deg: float | None, most: int | None = None) -> View:
        """The frame at the map's resolution, or at a half or a quarter of it, and so on."""
        finest_m = gsd_m * max(max(self.source.size) / SIFT.max_side_px, 1 / SIFT.max_upsampling)
        grid_m = area.plane.gsd_m * 2 ** max(0, math.ceil(math.log2(finest_m / area.plane.gsd_m)))
        factor = gsd_m / grid_m
        return self._view(area, grid_m, factor, math.hypot(*self.source.size) / 2 * factor, heading_deg, most)

    def _view(
        self, area: Area, grid_m: float, factor: float, reach_px: float, heading_deg: float | None, most: int | None
    ) -> View:
        """`reach_px` is how far the frame may reach from its centre. With a heading, the keypoints are upright."""
        box_m = np.clip(area.box_m + np.array([[-reach_px], [reach_px]]) * grid_m, *area.plane.sheet_box_m)
        indices = stored.block_indices(area.plane, box_m, grid_m, SIFT.max_blocks)
        if indices is None:
            raise TooLarge(f"{SIFT.max_blocks * stored.BLOCK_PX**2 // 10**6} megapixels with SIFT")
        upright = heading_deg is not None
        blocks = [stored.map_keypoints(self.reference, area.plane, grid_m, i, upright, self.clock) for i in indices]
        picture = self.source.scaled(factor)
        self.clock.check(keypoints.MS_PER_PIXEL * picture.pixels.size)
        ours = keypoints.detect(picture, None if heading_deg is None else -heading_deg, most)
        frame_from_picture = zoom(*np.divide(self.source.size, picture.size))
        return View(area, grid_m, picture, self.source.size, frame_from_picture, ours, blocks, heading_deg)

    def _candidates(self, views: list[View]) -> list[SiftCandidate]:
        candidates = [candidate for view in views for candidate in self._voted(view)]
        return sorted(candidates, key=lambda candidate: -candidate.score)

    def _voted(self, view: View) -> Iterator[SiftCandidate]:
        """Each keypoint votes with its two nearest neighbours."""
        if not view.blocks:
            return
        scale_known = view.upright or self.search.gsd_m is not None
        slack = SIFT.size_slack * (1 + self.search.scale_error) if scale_known else math.inf
        theirs, scores = keypoints.nearest(view.ours, view.blocks, (1 / slack, slack), 2, self.product, self.clock)
        found = np.isfinite(scores[:, 1])
        if found.sum() < SIFT.min_votes:
            return
        ours, theirs, scores = view.ours[:4, found].T, theirs[found], scores[found]
        distinct = 1 - scores[:, 0] < SIFT.ratio**2 * (1 - scores[:, 1])  # 2 - 2 x score is the squared distance
        frame_px = apply(view.frame_from_picture, ours[distinct, :2])
        plane_m = theirs[distinct, 0, :2] * view.gsd_m
        weights = np.concatenate([np.where(distinct, 1, SIFT.lenient_vote), np.full(len(ours), SIFT.lenient_vote / 2)])
        pairs = np.tile(ours, (2, 1)), np.concatenate([theirs[:, 0], theirs[:, 1]])
        for votes, grid_from_picture in agreed_poses(*pairs, weights, view.picture.size, view.upright):
            pose = similarity(0, view.gsd_m) @ grid_from_picture @ np.linalg.inv(view.frame_from_picture)
            if self._is_searched(view, pose):
                rough = Proposal(view.area, frame_px, plane_m, len(frame_px), pose, SIFT.tolerance_px * view.gsd_m)
                yield SiftCandidate(votes, view, rough, self.product, self.clock)

    def _is_searched(self, view: View, plane_from_frame: Array) -> bool:
        size = self.source.size
        gsd_m = turn_and_scale(plane_from_frame)[1]
        low_m, high_m = self.search.gsd_range_m(view.area, size)
        if not low_m / SIFT.upright_span_scale < gsd_m < high_m * SIFT.upright_span_scale:
            return False
        return bool(view.area.holds(apply(plane_from_frame, centre(size)), 4 * view.gsd_m, max(size) * gsd_m / 4))
