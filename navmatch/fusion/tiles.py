"""Running a method on a picture of any size in bounded memory."""

from functools import partial

import numpy as np

from navmatch.core.types import Array
from navmatch.fusion.centred import Centred
from navmatch.fusion.methods import Method
from navmatch.imagery.pixels import Picture

WHOLE_PX = 768
TILE_PX = 544  # fpnfuse needs 0.9 GB for one
OVERLAP_PX = 128
DROPPED_PX = 24  # of a tile's edge, where a method lacks its context


def in_tiles(method: Method, first: Picture, second: Picture) -> Array:
    """Neighbouring tiles fade into each other, since a method's global statistics differ between them."""
    if isinstance(method, Centred):  # about the whole frames' means
        return Centred(partial(in_tiles, method.inner))(first, second)
    if max(first.size) <= WHOLE_PX:
        return method(first, second)
    fused = np.zeros(first.pixels.shape, np.float32)
    for rows, row_weights in _spans(first.size[1]):
        for columns, column_weights in _spans(first.size[0]):
            tile = method(first.cut(rows, columns), second.cut(rows, columns))
            fused[rows, columns] += tile * row_weights[:, None] * column_weights
    return fused


def _spans(length: int) -> list[tuple[slice, Array]]:
    """Overlapping spans, with weights that sum to one at every position."""
    count = max(1, -(-(length - OVERLAP_PX) // (TILE_PX - OVERLAP_PX)))
    starts = np.linspace(0, length - OVERLAP_PX, count + 1).astype(int).tolist()
    rise = np.clip((np.arange(OVERLAP_PX) - DROPPED_PX) / (OVERLAP_PX - 2 * DROPPED_PX), 0, 1)
    spans = []
    for index in range(count):
        span = slice(starts[index] if index else 0, starts[index + 1] + OVERLAP_PX)
        weights = np.ones(span.stop - span.start, np.float32)
        if index > 0:
            weights[:OVERLAP_PX] = rise
        if index < count - 1:
            weights[-OVERLAP_PX:] = 1 - rise
        spans.append((span, weights))
    return spans
