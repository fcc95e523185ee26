"""The guided pass: each keypoint is matched again, among the map's keypoints near where a pose puts it."""

from dataclasses import dataclass, replace

import numpy as np

from navmatch.core.clock import Clock
from navmatch.core.geometry import angle_between, apply, centre, corners, jacobian, turn_and_scale
from navmatch.core.types import Array, Size
from navmatch.imagery.pixels import Picture
from navmatch.matching.fit import errors_m, fit
from navmatch.matching.matcher import Measured
from navmatch.matching.search import Area, Proposal
from navmatch.matching.sift import keypoints
from navmatch.matching.sift.keypoints import SIZE, XY
from navmatch.matching.sift.measurements import PairCounts, count_pairs
from navmatch.matching.sift.settings import SIFT
from navmatch.models.runtime import Product

MARGIN_PX = 8  # around the frame's outline


@dataclass(frozen=True, eq=False)
class View:
    """The frame's keypoints and the map's, on a grid of `gsd_m`."""

    area: Area
    gsd_m: float
    picture: Picture  # in which ours were found
    frame_size: Size
    frame_from_picture: Array
    ours: Array
    blocks: list[Array]
    heading_deg: float | None  # for which the keypoints are upright; the picture then has the grid's scale

    @property
    def upright(self) -> bool:
        return self.heading_deg is not None


class SiftCandidate:
    in_area = True

    def __init__(self, votes: int, view: View, rough: Proposal, product: Product, clock: Clock) -> None:
        self.score = float(votes)
        self.area = view.area
        self.centre_m = apply(rough.plane_from_frame, centre(view.frame_size))
        self.gsd_m = turn_and_scale(rough.plane_from_frame)[1]
        self._view = view
        self._rough = rough
        self._product = product
        self._clock = clock
        self._measured: Measured[PairCounts] | None = None

    @property
    def is_measured(self) -> bool:
        return self._measured is not None

    def measure(self) -> Measured[PairCounts]:
        if self._measured is None:
            self._measured = self._guided()
        return self._measured

    def measure_at(self, plane_from_frame: Array) -> Measured[PairCounts]:
        view = self._view
        heading_deg = turn_and_scale(jacobian(plane_from_frame, centre(view.frame_size)))[0]
        if view.heading_deg is not None and angle_between(heading_deg, view.heading_deg) > SIFT.upright_span_deg:
            self._clock.check(keypoints.MS_PER_PIXEL * view.picture.pixels.size)
            view = replace(view, ours=keypoints.detect(view.picture, -heading_deg), heading_deg=heading_deg)
        rough = replace(self._rough, plane_from_frame=plane_from_frame)
        return SiftCandidate(0, view, rough, self._product, self._clock).measure()

    def measure_closer(self, first: Measured[PairCounts]) -> None:
        return None

    def sharpen(self, first: Measured[PairCounts]) -> None:
        return None

    def _guided(self) -> Measured[PairCounts]:
        view, rough = self._view, self._rough
        scale = turn_and_scale(rough.plane_from_frame @ view.frame_from_picture)[1] / view.gsd_m
        frame_px, plane_m = self._pairs(scale)
        pose = rough.plane_from_frame
        for tolerance_m in (2 * rough.tolerance_m, rough.tolerance_m):
            pose = fit(frame_px, plane_m, pose, tolerance_m, view.frame_size).plane_from_frame
        errors = errors_m(pose, frame_px, plane_m) / rough.tolerance_m
        counts = count_pairs(plane_m / view.gsd_m, errors, SIFT.cluster_px * max(1.0, scale))
        proposal = _with_pairs(replace(rough, plane_from_frame=pose), frame_px[errors < 2], plane_m[errors < 2])
        return Measured(proposal, counts, view.picture, SIFT.tolerance_px / max(view.picture.size), spare_zoom=1.0)

    def _pairs(self, scale: float) -> tuple[Array, Array]:
        """`scale` is grid pixels for each picture pixel."""
        view, pose = self._view, self._rough.plane_from_frame
        frame_px = apply(view.frame_from_picture, view.ours[XY].T)
        outline = apply(pose, corners(view.frame_size)) / view.gsd_m
        low = outline.min(axis=0)[:, None] - MARGIN_PX
        high = outline.max(axis=0)[:, None] + MARGIN_PX
        near = np.hstack([block[:, ((block[XY] > low) & (block[XY] < high)).all(axis=0)] for block in view.blocks])
        near = near.take(np.argsort(near[SIZE], kind="stable"), axis=1)
        ours, near = keypoints.with_nearness(view.ours, apply(pose, frame_px) / view.gsd_m, near, SIFT.guide_px)
        sizes = scale / SIFT.size_slack, scale * SIFT.size_slack
        theirs, scores = keypoints.nearest(ours, [near], sizes, 1, self._product, self._clock)
        found = np.isfinite(scores[:, 0])
        return frame_px[found], theirs[found, 0, :2].astype(float) * view.gsd_m


def _with_pairs(proposal: Proposal, frame_px: Array, plane_m: Array) -> Proposal:
    """With those of the pairs that it does not have yet."""
    pairs = np.vstack([np.hstack([proposal.frame_px, proposal.plane_m]), np.hstack([frame_px, plane_m])])
    kept = np.sort(np.unique(np.round(pairs, 2).view(complex), axis=0, return_index=True)[1])
    unguided = int(np.searchsorted(kept, proposal.unguided))
    return replace(proposal, frame_px=pairs[kept, :2], plane_m=pairs[kept, 2:], unguided=unguided)
