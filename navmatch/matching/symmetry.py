"""The shifts and turns that lay a picture on itself. Wherever it fits the map, it may also fit after any of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from navmatch.core.geometry import centre, shift, similarity
from navmatch.core.types import Array
from navmatch.imagery.pixels import Picture
from navmatch.matching.dense.features import edge_field, pooled

CELL_PX = 2
REACH = 0.6  # of the picture's side; at a longer shift, too little of it overlaps itself
LEAST_SHIFT_CELLS = 2.5  # a shorter one is the picture's own blur
MOST_PER_TURN = 24


@dataclass(frozen=True, eq=False)
class Symmetry:
    share: float  # of the picture's edges that coincide
    moved_from_picture: Array


def symmetries(picture: Picture, quarter_turns: Sequence[int], least_share: float) -> list[Symmetry]:
    """The strongest first. `quarter_turns` are those to try, clockwise; 0 stands for shifts alone."""
    cells = pooled(edge_field(picture), picture, CELL_PX)
    total = cv2.norm(cells, cv2.NORM_L2SQR) + 1e-6
    reach = round(REACH * max(cells.shape[:2]))
    side = cv2.getOptimalDFTSize(max(cells.shape[:2]) + reach)
    spectrum = _spectrum(cells, side)
    found = []
    for turns in quarter_turns:
        # An edge is stored at twice its angle, so a quarter turn changes its sign.
        turned = np.rot90(cells, -turns) * (-1) ** turns
        product = cv2.mulSpectrums(spectrum, _spectrum(turned, side) if turns else spectrum, 0, conjB=True)
        shares = cv2.idft(product, flags=cv2.DFT_SCALE)[..., 0] / total
        turned_from_cells = (
            shift(*centre(turned.shape[1::-1])) @ similarity(90 * turns) @ shift(*-centre(cells.shape[1::-1]))
        )
        for share, offset in _peaks(shares, least_share):
            if turns or np.hypot(*offset) >= LEAST_SHIFT_CELLS:
                moved = similarity(0, CELL_PX) @ shift(*offset) @ turned_from_cells @ similarity(0, 1 / CELL_PX)
                found.append(Symmetry(share, moved))
    return sorted(found, key=lambda each: -each.share)


def _spectrum(cells: Array, side: int) -> Array:
    """The two channels go in as the real and imaginary part."""
    padded = np.zeros((side, side, 2), np.float32)
    padded[: cells.shape[0], : cells.shape[1]] = cells
    return cv2.dft(padded)


def _peaks(shares: Array, least_share: float) -> list[tuple[float, Array]]:
    """The highest local maxima of a circular correlation, each with its shift."""
    shares = np.fft.fftshift(shares)
    ys, xs = np.nonzero((shares > least_share) & (shares >= cv2.dilate(shares, np.ones((3, 3), np.uint8))))
    best = np.argsort(-shares[ys, xs], kind="stable")[:MOST_PER_TURN]
    return [(float(shares[y, x]), np.array([x, y]) - len(shares) // 2) for y, x in zip(ys[best], xs[best], strict=True)]
