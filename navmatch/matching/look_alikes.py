"""The places around a fit that look like it: the next row of an orchard, or the same street turned round.

A search keeps only a few of hundreds of like peaks, and places each roughly. Once one fit gives the exact heading
and scale, a correlation of fine edges finds the others exactly.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from navmatch.core.clock import Clock
from navmatch.core.geometry import apply, centre, jacobian, shift, similarity, turn_and_scale, zoom
from navmatch.core.types import Array, Size
from navmatch.imagery.pixels import Picture, warp
from navmatch.matching.dense.features import Edges, fine_edges
from navmatch.matching.search import Proposal

CELL_PX = 2  # of the fine edges
OWN_REACH = 0.6  # of the picture's side; at a longer shift, too little of it overlaps itself
MAP_REACH = 0.8  # likewise; ground that repeats farther apart than this has few repeats, and the search keeps them
LEAST_SHIFT_CELLS = 2.5  # within this, a correlation is still the same peak's


@dataclass(frozen=True, eq=False)
class LookAlike:
    share: float  # its correlation over that of the fit itself
    plane_from_frame: Array


def self_similarity(picture: Picture, quarter_turns: Sequence[int]) -> dict[int, float]:
    """For each clockwise turn, the greatest share of the picture's edges that some shift then lays on its own."""
    cells = fine_edges(picture)
    total = cv2.norm(cells, cv2.NORM_L2SQR) + 1e-6
    side = cv2.getOptimalDFTSize(round((1 + OWN_REACH) * max(cells.shape[:2])))
    spectrum = _spectrum(cells, side)
    shares = {}
    for turns in quarter_turns:
        other = _spectrum(_turned(cells, turns), side) if turns else spectrum
        product = cv2.idft(cv2.mulSpectrums(spectrum, other, 0, conjB=True), flags=cv2.DFT_SCALE)
        surface = np.fft.fftshift(product[..., 0])
        is_peak = _is_peak(surface)  # a straight road gives a ridge, which only falls away
        if turns == 0:
            is_peak &= ~_near(surface, np.full(2, side // 2))
        shares[turns] = float(surface[is_peak].max(initial=0) / total)
    return shares


def look_alikes(
    picture: Picture, found: Proposal, size: Size, quarter_turns: Sequence[int], clock: Clock
) -> list[LookAlike]:
    """The likest first. `picture` is the frame, which has `size` in the proposal."""
    plane_from_picture = found.plane_from_frame @ zoom(*np.divide(size, picture.size))
    middle = centre(picture.size)
    # A view is the picture without its perspective, so that a shift in it is a shift on the ground.
    linear = similarity(*turn_and_scale(jacobian(plane_from_picture, middle)))
    plane_from_view = shift(*apply(plane_from_picture, middle)) @ linear @ shift(*-middle)
    view = warp(picture.with_nan(), np.linalg.inv(plane_from_picture) @ plane_from_view, picture.size)
    ours = fine_edges(Picture.of(view))

    margin = round(MAP_REACH * max(ours.shape[:2]))
    around = (ours.shape[1] + 2 * margin) * CELL_PX, (ours.shape[0] + 2 * margin) * CELL_PX
    clock.check(3 * Edges.ms_per_pixel * around[0] * around[1])
    plane_from_cells = plane_from_view @ similarity(0, CELL_PX) @ shift(-margin, -margin)
    theirs = fine_edges(found.area.plane.render(plane_from_cells @ similarity(0, 1 / CELL_PX), around, clock))

    unturned = cv2.matchTemplate(theirs, ours, cv2.TM_CCORR)
    own_peak = _near(unturned, np.full(2, margin))
    own = max(float(unturned[own_peak].max()), 1e-6)
    ours_from_frame = shift(-margin, -margin) @ np.linalg.inv(plane_from_cells) @ found.plane_from_frame
    alike = []
    for turns in quarter_turns:
        turned = _turned(ours, turns)
        surface = cv2.matchTemplate(theirs, turned, cv2.TM_CCORR) if turns else unturned
        turned_from_ours = shift(*_middle(turned)) @ similarity(90 * turns) @ shift(*-_middle(ours))
        for x, y in _peaks(surface):
            if turns or not own_peak[y, x]:
                pose = plane_from_cells @ shift(x, y) @ turned_from_ours @ ours_from_frame
                alike.append(LookAlike(float(surface[y, x]) / own, pose))
    return sorted(alike, key=lambda each: -each.share)


def _turned(cells: Array, quarter_turns: int) -> Array:
    """An edge is stored at twice its angle, so a quarter turn changes its sign."""
    return np.ascontiguousarray(np.rot90(cells, -quarter_turns) * (-1) ** quarter_turns)


def _middle(cells: Array) -> Array:
    return centre((cells.shape[1], cells.shape[0]))


def _spectrum(cells: Array, side: int) -> Array:
    """The two channels go in as the real and imaginary part."""
    padded = np.zeros((side, side, 2), np.float32)
    padded[: cells.shape[0], : cells.shape[1]] = cells
    return cv2.dft(padded)


def _near(surface: Array, point: Array) -> Array:
    ys, xs = np.ogrid[: surface.shape[0], : surface.shape[1]]
    return np.asarray((xs - point[0]) ** 2 + (ys - point[1]) ** 2 < LEAST_SHIFT_CELLS**2)


def _is_peak(surface: Array) -> Array:
    return np.asarray(surface >= cv2.dilate(surface, np.ones((3, 3), np.uint8)))


def _peaks(surface: Array) -> Iterator[tuple[int, int]]:
    """The local maxima that reach a third of the highest."""
    ys, xs = np.nonzero(_is_peak(surface) & (surface > max(surface.max(), 0) / 3))
    return zip(xs.tolist(), ys.tolist(), strict=True)
