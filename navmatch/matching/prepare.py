"""Working out, ahead of a flight, all that the default method needs of a map."""

import math
from collections.abc import Callable, Iterator
from functools import partial

from navmatch.core.clock import Clock
from navmatch.maps import ReferenceMap
from navmatch.maps.plane import Plane
from navmatch.matching.dense.features import Edges, Learned
from navmatch.matching.dense.pyramid import FRAME_PX, Pyramid, level_of
from navmatch.matching.dense.spectra import STEP
from navmatch.matching.sift import stored
from navmatch.models.runtime import matrix_product

USUAL_SPANS_PX = (200.0, 1200.0)
LEAST_FRAME_PX = 128  # a side; keypoints are prepared down to the resolution of a frame this small
NEIGHBOURHOOD_PX = 2048

Job = Callable[[], object]
PlacedJob = tuple[float, float, Job]  # with its block's middle on the plane, east and south


def feature_jobs(
    reference: ReferenceMap, spans_px: tuple[float, float], learned: Learned, threads: int | None
) -> list[Job]:
    """What searches need for frames whose side covers between these numbers of map pixels."""
    pyramids = [Pyramid(reference, feature, matrix_product(threads)) for feature in (learned, Edges())]
    with_keypoints = stored.keeps_keypoints(reference)
    jobs = []
    for plane in reference.planes:
        placed = [job for pyramid in pyramids for job in _dense_jobs(pyramid, plane, spans_px)]
        if with_keypoints:
            placed += _keypoint_jobs(reference, plane, spans_px[1])
        # Neighbours in space follow each other, whatever their kind, so that each pixel is decoded about once.
        side_m = NEIGHBOURHOOD_PX * plane.gsd_m
        placed.sort(key=lambda each: (each[1] // side_m, each[0] // side_m))
        jobs += [job for _, _, job in placed]
    return jobs


def _dense_jobs(pyramid: Pyramid, plane: Plane, spans_px: tuple[float, float]) -> Iterator[PlacedJob]:
    low, high = (level_of(plane.gsd_m * span_px / FRAME_PX) for span_px in spans_px)
    for level in range(math.floor(low), math.ceil(high) + 1):
        block_m = pyramid.cell_m(level) * STEP
        for i, j in pyramid.blocks(plane, level):
            yield (i + 0.5) * block_m, (j + 0.5) * block_m, partial(pyramid.block, plane, level, (i, j), Clock())


def _keypoint_jobs(reference: ReferenceMap, plane: Plane, most_span_px: float) -> Iterator[PlacedJob]:
    for octave in range(max(0, math.floor(math.log2(most_span_px / LEAST_FRAME_PX))) + 1):
        gsd_m = plane.gsd_m * 2**octave
        block_m = gsd_m * stored.BLOCK_PX
        for i, j in stored.block_indices(plane, plane.sheet_box_m, gsd_m, math.inf) or ():
            for upright in (True, False):
                job = partial(stored.packed_keypoints, reference, plane, gsd_m, (i, j), upright, Clock())
                yield (i + 0.5) * block_m, (j + 0.5) * block_m, job
