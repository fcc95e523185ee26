"""The map's keypoints, made block by block and packed for a library to store."""

from functools import partial

import numpy as np

from navmatch.core.clock import Clock
from navmatch.core.geometry import apply, shift, similarity
from navmatch.core.types import Array
from navmatch.maps import ReferenceMap
from navmatch.maps.plane import Plane
from navmatch.matching.search import squares_under
from navmatch.matching.sift.keypoints import DESCRIPTOR, MS_PER_PIXEL, XY, detect
from navmatch.matching.sift.settings import SIFT

# Stored libraries depend on these.
NAME = "sift-1"
BLOCK_PX = 512
CONTEXT_PX = 32  # around a block, for the descriptors to see
# A keypoint is 72 bytes: x, y, size and angle in 16 bits each, and each of the descriptor's values in four.
SHAPE_BYTES = 8
SHAPE_STEP = 1 / 64  # of a pixel or a degree
DESCRIPTOR_STEP = 1 / 64  # rounding then moves a descriptor far less than another date does


def keeps_keypoints(reference: ReferenceMap) -> bool:
    """Whether the map is small enough for a library of it to hold them."""
    pixels = sum(np.diff(sheet.data_boxes, axis=1).prod(axis=2, dtype=float).sum() for sheet in reference.sheets)
    return bool(pixels <= SIFT.max_stored_megapixels * 1e6)


def block_indices(plane: Plane, box_m: Array, gsd_m: float, limit: float) -> list[tuple[int, int]] | None:
    """The blocks that hold the data within a box; None where there are more than `limit`."""
    boxes_m = np.clip(plane.data_boxes_m, *box_m)
    boxes = boxes_m[(boxes_m[:, 1] > boxes_m[:, 0]).all(axis=1)] / (gsd_m * BLOCK_PX)
    return squares_under(boxes + np.array([[1e-3], [-1e-3]]), limit)


def map_keypoints(
    reference: ReferenceMap, plane: Plane, gsd_m: float, index: tuple[int, int], upright: bool, clock: Clock
) -> Array:
    """One block's keypoints, in pixels of `gsd_m` from the plane's origin."""

    def unpacked() -> Array:
        points = unpack(packed_keypoints(reference, plane, gsd_m, index, upright, clock))
        points[XY] += np.array(index)[:, None] * BLOCK_PX
        return points

    return reference.features(plane, (f"{NAME}-unpacked", gsd_m, *index, upright), unpacked, clock)


def packed_keypoints(
    reference: ReferenceMap, plane: Plane, gsd_m: float, index: tuple[int, int], upright: bool, clock: Clock
) -> Array:
    make = partial(_make_block, plane, gsd_m, index, upright, clock)
    return reference.features(plane, (NAME, round(gsd_m / plane.gsd_m), *index, upright), make, clock, keep=True)


def _make_block(plane: Plane, gsd_m: float, index: tuple[int, int], upright: bool, clock: Clock) -> Array:
    first = np.array(index) * BLOCK_PX
    on_map = plane.sheet_box_m / gsd_m
    low = np.maximum(first - CONTEXT_PX, np.floor(on_map[0] + 1e-3))
    high = np.minimum(first + BLOCK_PX + CONTEXT_PX, np.ceil(on_map[1] - 1e-3))
    size = np.maximum(high - low, 16).astype(int)
    clock.check(MS_PER_PIXEL * size.prod())
    grid_from_view = shift(*(low + 0.5))  # so that a north-up map is not resampled
    picture = plane.render(similarity(0, gsd_m) @ grid_from_view, tuple(size.tolist()), clock)
    points = detect(picture, 0.0 if upright else None)
    points[XY] = apply(shift(*-first) @ grid_from_view, points[XY].T).T
    inside = ((points[XY] >= 0) & (points[XY] < BLOCK_PX)).all(axis=0)
    return pack(points[:, inside])


def pack(points: Array) -> Array:
    """Keypoints within a block, as a row of bytes for each."""
    shapes = np.clip(np.rint(points[: DESCRIPTOR.start].T / SHAPE_STEP), 0, 2**16 - 1).astype("<u2", order="C")
    values = np.minimum(np.rint(points[DESCRIPTOR].T / DESCRIPTOR_STEP), 15).astype(np.uint8)
    return np.hstack([shapes.view(np.uint8), values[:, 0::2] << 4 | values[:, 1::2]])


def unpack(packed: Array) -> Array:
    points = np.empty((DESCRIPTOR.stop, len(packed)), np.float32)
    points[: DESCRIPTOR.start] = np.ascontiguousarray(packed[:, :SHAPE_BYTES]).view("<u2").T * SHAPE_STEP
    pairs = np.ascontiguousarray(packed[:, SHAPE_BYTES:].T)
    descriptors = points[DESCRIPTOR]
    descriptors[0::2] = pairs >> 4
    descriptors[1::2] = pairs & 15
    descriptors /= np.sqrt(np.einsum("ij,ij->j", descriptors, descriptors)) + 1e-6
    return points
