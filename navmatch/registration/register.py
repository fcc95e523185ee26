"""Placing one frame on another: infrared on visible, or a frame on the one before it."""

import math
from dataclasses import dataclass

import numpy as np

from navmatch.core.clock import Clock
from navmatch.core.geometry import apply, zoom
from navmatch.core.types import Array, Size
from navmatch.imagery.pixels import Picture
from navmatch.imagery.sources import Source
from navmatch.maps.picture import picture_map
from navmatch.matching.dense.features import fine_edges
from navmatch.matching.dense.measurements import EDGE_REACH, edge_peak_and_sidelobe
from navmatch.matching.search import Area, Search
from navmatch.verify.integrity import Verified
from navmatch.verify.methods import LEARNED, shipped_models

IN_REGISTER_LEAD = 3.5  # times the correlation at wrong shifts
GROUND_PX = 300


@dataclass(frozen=True, eq=False)
class Registration:
    """Pairs of points that agree, in each frame's own pixels."""

    first_from_second: Array
    first_px: Array
    second_px: Array
    centre_cov_px2: Array


def in_register(first: Picture, second: Picture) -> bool:
    """Whether the edges of two pictures of one size plainly coincide. False also where either shows none."""
    theirs = np.pad(fine_edges(second), [(EDGE_REACH, EDGE_REACH)] * 2 + [(0, 0)])
    peak, sidelobe = edge_peak_and_sidelobe(fine_edges(first), theirs)
    return peak > IN_REGISTER_LEAD * max(sidelobe, 1.5)


def register(
    first: Source,
    second: Source,
    clock: Clock,
    threads: int | None,
    turn_deg: float = 0.0,
    turn_error_deg: float = 10.0,
    scale_error: float = 0.6,
    side_px: int = GROUND_PX,
) -> Registration | None:
    """Find `second` on `first`, where its view is about as wide, give or take `scale_error`."""
    picture = first.scaled(min(1.0, side_px / math.sqrt(first.size[0] * first.size[1])))
    reference = picture_map(picture)
    plane = reference.planes[0]
    first_from_plane = zoom(*np.divide(first.size, picture.size)) @ plane.map_from_plane
    search = Search(
        (Area(plane, plane.sheet_box_m),), turn_deg, turn_error_deg, _ratio(picture.size, second.size), scale_error
    )
    with clock.all_for_this_frame():
        verifier = LEARNED.verifier(reference, shipped_models(threads))
        for verdict in verifier.verdicts(second, search, clock, past_priors=False, near_misses=[]):
            if isinstance(verdict, Verified):
                proposal, fitted = verdict.proposal, verdict.fit
                return Registration(
                    first_from_plane @ fitted.plane_from_frame,
                    apply(first_from_plane, proposal.plane_m[fitted.inlier]),
                    proposal.frame_px[fitted.inlier],
                    fitted.centre_cov_m2 * first_from_plane[0, 0] ** 2,
                )
    return None


def _ratio(first: Size, second: Size) -> float:
    return math.hypot(*first) / math.hypot(*second)
