"""Working out a map's features ahead of a flight."""

import math
from collections.abc import Callable
from functools import partial

from navmatch.core.clock import Clock
from navmatch.maps import ReferenceMap
from navmatch.matching.dense.features import Learned
from navmatch.matching.dense.pyramid import FRAME_PX, Pyramid, level_of
from navmatch.models.runtime import matrix_product

USUAL_SPANS_PX = (200.0, 1200.0)


def feature_jobs(
    reference: ReferenceMap, spans_px: tuple[float, float], threads: int | None
) -> list[Callable[[], object]]:
    """What searches need for frames whose side covers between these numbers of map pixels."""
    pyramid, jobs = Pyramid(reference, Learned(threads), matrix_product(threads)), []
    for plane in reference.planes:
        low, high = (level_of(plane.gsd_m * span_px / FRAME_PX) for span_px in spans_px)
        blocks = [
            (level, index)
            for level in range(math.floor(low), math.ceil(high) + 1)
            for index in pyramid.blocks(plane, level)
        ]
        # Neighbours in space follow each other, whatever their level, so that each pixel is decoded about once.
        blocks.sort(
            key=lambda each: [(side + 0.5) * pyramid.cell_m(each[0]) // (2048 * plane.gsd_m) for side in each[1][::-1]]
        )
        jobs += [partial(pyramid.block, plane, level, index, Clock()) for level, index in blocks]
    return list(jobs)
