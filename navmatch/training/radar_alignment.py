"""Bending a radar image onto its optical partner.

A radar sees high ground too near, so a pair that was aligned as a whole is off by several pixels wherever the land
rises. Features trained on such pairs learn to be vague about position. An earlier model's features measure the offsets.
"""

import itertools
from dataclasses import dataclass, replace

import cv2
import numpy as np

from navmatch.core.types import Array
from navmatch.imagery.pixels import contrast_planes, grey, resize, smooth
from navmatch.io.places import Place
from navmatch.models.runtime import Network

CELL_PX = 4  # of the fine features
SHIFT_COST = 0.002  # of correlation for a squared cell, so that blank ground stays where it is


@dataclass(frozen=True)
class Pass:
    shrink: int
    reach_cells: int
    window_cells: float


PASSES = Pass(2, 4, 6), Pass(2, 2, 4), Pass(1, 2, 7)


def aligned(place: Place, network: Network) -> Place:
    """The place with its radar image bent to fit. `network` is a dense model, whole or its fine half."""
    if place.radar is None:
        return place
    optical = grey(place.dates[0][..., :3])
    size = optical.shape[1], optical.shape[0]
    grid: Array = np.dstack(list(np.indices(optical.shape, np.float32)[::-1]))
    sources = grid  # where in the radar image each pixel of the optical one lies
    radar = place.radar
    for each in PASSES:
        ours, theirs = (_cells(image, each.shrink, network) for image in (optical, radar))
        offsets_px = resize(_offsets(ours, theirs, each), size) * (CELL_PX * each.shrink)
        sources = cv2.remap(sources - grid, grid + offsets_px, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        sources = sources + grid + offsets_px
        radar = cv2.remap(place.radar, sources, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    return replace(place, radar=radar)


def _cells(image: Array, shrink: int, network: Network) -> Array:
    small = resize(image.astype(np.float32), (image.shape[1] // shrink, image.shape[0] // shrink))
    fine = network(contrast_planes(small))[-1]
    return fine[:, : small.shape[0] // CELL_PX, : small.shape[1] // CELL_PX]


def _offsets(ours: Array, theirs: Array, settings: Pass) -> Array:
    """For each of our cells, how far to the right and down it lies among theirs: rows x columns x 2, in cells."""
    scores = _scores(ours, theirs, settings)
    side = len(scores)
    best = scores[1:-1, 1:-1].reshape(-1, *scores.shape[2:]).argmax(axis=0)
    y = best // (side - 2) + 1
    x = best % (side - 2) + 1
    rows, columns = np.indices(best.shape)
    top = scores[y, x, rows, columns]
    right = x + _vertex(scores[y, x - 1, rows, columns], top, scores[y, x + 1, rows, columns])
    down = y + _vertex(scores[y - 1, x, rows, columns], top, scores[y + 1, x, rows, columns])
    offsets = np.dstack([right, down]).astype(np.float32) - settings.reach_cells
    # Clear peaks speak for their doubtful neighbours.
    weight = np.maximum(top - scores.mean(axis=(0, 1)), 0.01) ** 3
    total = smooth(offsets * weight[..., None], settings.window_cells / 2)
    return total / smooth(weight, settings.window_cells / 2)[..., None]


def _scores(ours: Array, theirs: Array, settings: Pass) -> Array:
    """The correlation around each cell at each shift: shifts down x shifts right x rows x columns."""
    reach = settings.reach_cells
    _, rows, columns = ours.shape
    padded = np.pad(theirs, ((0, 0), (reach, reach), (reach, reach)))
    scores = np.empty((2 * reach + 1, 2 * reach + 1, rows, columns), np.float32)
    for y, x in itertools.product(range(2 * reach + 1), repeat=2):
        products = np.einsum("cyx,cyx->yx", ours, padded[:, y : y + rows, x : x + columns])
        scores[y, x] = smooth(products, settings.window_cells) - SHIFT_COST * ((y - reach) ** 2 + (x - reach) ** 2)
    return scores


def _vertex(before: Array, top: Array, after: Array) -> Array:
    """Where the parabola through three scores peaks, from the middle one."""
    return np.clip((after - before) / np.maximum(2 * (2 * top - before - after), 1e-6), -1, 1)
