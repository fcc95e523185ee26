"""The paper's matcher: SIFT, a ratio test and RANSAC; then a second pass, guided by the pose, that verifies it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from navmatch.core.clock import Clock
from navmatch.core.geometry import apply, centre, corners, jacobian, similarity, turn_and_scale, zoom
from navmatch.core.types import Array, Size
from navmatch.imagery.sources import Source, flipped
from navmatch.maps import ReferenceMap
from navmatch.matching.fit import fit
from navmatch.matching.search import Area, Proposal, Search, TooLarge, best_with_rival
from navmatch.matching.sift import keypoints
from navmatch.matching.sift.keypoints import XY
from navmatch.matching.sift.votes import agreed_poses
from navmatch.models.runtime import matrix_product

MAX_SIDE_PX = 640
BLIND_SIDE_PX, BLIND_SHARES = 512, (0.7, 1.0, 0.4)  # the sizes at which a frame of unknown scale is tried
MAX_BLOCKS = 100
STRONGEST = 500  # keypoints, which are tried before all are
RATIO = 0.85
LENIENT_VOTE = 0.4  # for a pair that fails the ratio test, which most right pairs do between dates
TOLERANCE_PX = 2.5
SIZE_SLACK = 1.35
GUIDE_PX = 40
POSES_VERIFIED = 4
HEADING_SPAN_DEG, SCALE_SPAN = 24.0, 1.3  # what one set of upright descriptors covers
DISCOUNT = 0.9  # the pose was fitted to the same pairs
LUMP_PX = 10  # keypoints this close share most of their pixels, and count as one


@dataclass(frozen=True, eq=False)
class View:
    """The frame's keypoints and the map's, on a grid of `gsd_m`."""

    area: Area
    gsd_m: float
    size: Size
    frame_from_picture: Array
    ours: Array
    blocks: list[Array]
    scale: float | None  # grid pixels for each picture pixel, where the keypoints are upright


class Sift:
    def __init__(self, reference: ReferenceMap, threads: int | None) -> None:
        self._reference, self._product = reference, matrix_product(threads)

    def propose(self, source: Source, search: Search, clock: Clock) -> Iterator[Proposal]:
        for proposal in self._proposals(source, search, clock):
            yield replace(proposal, fits_flipped=partial(self._fits_flipped, proposal.evidence, source, search, clock))

    def _fits_flipped(self, evidence: float, source: Source, search: Search, clock: Clock) -> bool:
        """Whether the frame, flipped either way, finds more evidence."""
        turned = [] if search.heading_deg is None else [replace(search, heading_deg=search.heading_deg + 180)]
        frame = flipped(source)
        firsts = (next(self._proposals(frame, each, clock), None) for each in (search, *turned))
        return any(first is not None and first.evidence > evidence for first in firsts)

    def _proposals(self, source: Source, search: Search, clock: Clock) -> Iterator[Proposal]:
        narrow = search.heading_error_deg <= HEADING_SPAN_DEG / 2 and 1 + search.scale_error <= SCALE_SPAN
        if narrow and search.heading_deg is not None and search.gsd_m is not None:
            passes = ((None,) if search.hard else (STRONGEST, None)) if search.thorough else (STRONGEST,)
            for most in passes:
                views = [
                    self._view(source, area, search.gsd_m, search.heading_deg, None, clock, most)
                    for area in search.areas
                ]
                yield from self._best(views, source, search, clock)
                if all(view.ours.shape[1] < STRONGEST for view in views):
                    break
            return
        longest = min(max(source.size), BLIND_SIDE_PX)
        for side_px in [None] if search.gsd_m else [round(share * longest) for share in BLIND_SHARES]:
            views = [self._view(source, area, search.gsd_m, None, side_px, clock) for area in search.areas]
            for proposal in self._best(views, source, search, clock):
                yield proposal
                yield from self._upright_again(proposal, source, search, clock)

    def _upright_again(self, proposal: Proposal, source: Source, search: Search, clock: Clock) -> Iterator[Proposal]:
        """A weak answer's heading and scale serve as priors, under which many more keypoints match."""
        heading_deg, gsd_m = turn_and_scale(jacobian(proposal.plane_from_frame, centre(source.size)))
        view = self._view(source, proposal.area, gsd_m, heading_deg, None, clock)
        yield from self._best([view], source, search, clock)

    def _view(
        self,
        source: Source,
        area: Area,
        gsd_m: float | None,
        heading_deg: float | None,
        side_px: int | None,
        clock: Clock,
        most: int | None = None,
    ) -> View:
        """The frame at the map's resolution where that is known, else with a long side of `side_px`."""
        longest, grid_m = max(source.size), area.plane.gsd_m
        if gsd_m:
            grid_m *= 2 ** max(0, math.ceil(math.log2(gsd_m * max(longest / MAX_SIDE_PX, 1 / 1.5) / grid_m)))
        reach_m = math.hypot(*source.size) / 2 * gsd_m if gsd_m else BLIND_SIDE_PX * grid_m
        sheet_m = area.plane.sheet_box_m
        indices = keypoints.block_indices(np.clip(area.box_m + np.array([[-reach_m], [reach_m]]), *sheet_m), grid_m)
        if len(indices) > MAX_BLOCKS:
            raise TooLarge(f"{MAX_BLOCKS * keypoints.BLOCK_PX**2 // 10**6} megapixels with SIFT")
        upright = heading_deg is not None
        blocks = [keypoints.map_keypoints(self._reference, area.plane, grid_m, i, upright, clock) for i in indices]
        picture = source.scaled(gsd_m / grid_m if gsd_m else (side_px or longest) / longest)
        clock.check(3e-4 * picture.pixels.size)
        ours = keypoints.detect(picture, None if heading_deg is None else -heading_deg, most)
        frame_from_picture = zoom(*np.divide(source.size, picture.size))
        return View(area, grid_m, picture.size, frame_from_picture, ours, blocks, 1.0 if upright else None)

    def _best(self, views: list[View], source: Source, search: Search, clock: Clock) -> Iterator[Proposal]:
        poses = [pose for view in views for pose in self._poses(view, source, search, clock)]
        poses.sort(key=lambda pose: -pose[0])
        strong = [pose for pose in poses[:POSES_VERIFIED] if pose[0] >= poses[0][0] / 3]
        if proposals := [self._guided(view, first, source, search, clock) for _, view, first in strong]:
            yield best_with_rival(proposals, source.size)

    def _poses(self, view: View, source: Source, search: Search, clock: Clock) -> Iterator[tuple[int, View, Proposal]]:
        slack = SIZE_SLACK * (1 + search.scale_error) if search.gsd_m or view.scale else math.inf
        theirs, scores = keypoints.nearest(view.ours, view.blocks, (1 / slack, slack), 2, self._product, clock)
        found = np.isfinite(scores[:, 1])
        if found.sum() < 3:
            return
        ours, theirs, scores = view.ours[:4, found].T, theirs[found], scores[found]
        distinct = 1 - scores[:, 0] < RATIO**2 * (1 - scores[:, 1])  # 2 - 2 x score is the squared distance
        weights = np.concatenate([np.where(distinct, 1, LENIENT_VOTE), np.full(len(ours), LENIENT_VOTE / 2)])
        frame_px, plane_m = apply(view.frame_from_picture, ours[distinct, :2]), theirs[distinct, 0, :2] * view.gsd_m
        both = np.tile(ours, (2, 1)), np.concatenate([theirs[:, 0], theirs[:, 1]])
        for count, grid_from_picture in agreed_poses(*both, weights, view.size, view.scale, 1.4 * TOLERANCE_PX):
            pose = similarity(0, view.gsd_m) @ grid_from_picture @ np.linalg.inv(view.frame_from_picture)
            gsd_m, (low_m, high_m) = turn_and_scale(pose)[1], search.gsd_range_m(view.area, source.size)
            if low_m / SCALE_SPAN < gsd_m < high_m * SCALE_SPAN and view.area.holds(
                apply(pose, centre(source.size)), 4 * view.gsd_m, max(source.size) * gsd_m / 4
            ):
                yield (
                    count,
                    view,
                    Proposal(view.area, frame_px, plane_m, len(frame_px), pose, TOLERANCE_PX * view.gsd_m),
                )

    def _guided(self, view: View, first: Proposal, source: Source, search: Search, clock: Clock) -> Proposal:
        """Match each keypoint again, among the map's keypoints near where the pose puts it."""
        frame_px = apply(view.frame_from_picture, view.ours[XY].T)
        expected_px = apply(first.plane_from_frame, frame_px) / view.gsd_m
        outline = apply(first.plane_from_frame, corners(source.size)) / view.gsd_m
        low, high = outline.min(axis=0)[:, None] - 8, outline.max(axis=0)[:, None] + 8
        near = np.hstack([block[:, ((block[XY] > low) & (block[XY] < high)).all(axis=0)] for block in view.blocks])
        ours, near = keypoints.with_nearness(
            view.ours, expected_px, near.take(np.argsort(near[keypoints.SIZE], kind="stable"), axis=1), GUIDE_PX
        )
        scale = turn_and_scale(first.plane_from_frame @ view.frame_from_picture)[1] / view.gsd_m
        theirs, scores = keypoints.nearest(
            ours, [near], (scale / SIZE_SLACK, scale * SIZE_SLACK), 1, self._product, clock
        )
        found = np.isfinite(scores[:, 0])
        frame_px, plane_m = frame_px[found], theirs[found, 0, :2].astype(float) * view.gsd_m
        pose = first.plane_from_frame
        for tolerance_m in (2 * first.tolerance_m, first.tolerance_m):
            pose = fit(frame_px, plane_m, pose, tolerance_m, source.size).plane_from_frame
        errors = np.hypot(*(apply(pose, frame_px) - plane_m).T) / first.tolerance_m
        pairs = np.vstack([np.hstack([first.frame_px, first.plane_m]), np.hstack([frame_px, plane_m])[errors < 2]])
        kept = np.sort(np.unique(np.round(pairs, 2).view(complex), axis=0, return_index=True)[1])
        return replace(
            first,
            frame_px=pairs[kept, :2],
            plane_m=pairs[kept, 2:],
            unguided=int(np.searchsorted(kept, first.unguided)),
            plane_from_frame=pose,
            evidence=_evidence(plane_m / (view.gsd_m * LUMP_PX * max(1.0, scale)), errors),
            log_poses=search.log_poses(view.area, pose, source.size, TOLERANCE_PX / max(view.size)),
        )


def _evidence(lumps: Array, errors: Array) -> float:
    """How unlikely it is that so many pairs land within the tolerance, given how many land in a ring around it."""
    inner, outer = 1.5, 4.0
    hits = len(np.unique(np.floor(lumps[errors < 1]) @ [1, 1j]))
    chance = (np.count_nonzero((errors > inner) & (errors < outer)) + 8) / (outer**2 - inner**2)
    return DISCOUNT * (hits * math.log(hits / chance) - (hits - chance)) if hits > chance else 0.0
