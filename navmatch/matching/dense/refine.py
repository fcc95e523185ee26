"""The dense matcher's fine stage: render the map as the frame would see it, and correlate the two patch by patch."""

import math

import cv2
import numpy as np

from navmatch.core.clock import Clock
from navmatch.core.geometry import apply, centre, scale_at, shift, similarity, zoom
from navmatch.core.types import Array, Size
from navmatch.imagery.pixels import Picture
from navmatch.matching.dense.features import FINE_PX, Learned, edge_field, fine_edges, pooled
from navmatch.matching.dense.measurements import EDGE_REACH, Correlations, block_peak, consensus, edge_peak_and_sidelobe
from navmatch.matching.dense.settings import DENSE
from navmatch.matching.fit import Equations
from navmatch.matching.search import Area, Proposal
from navmatch.models.runtime import Product

CHANNELS = Learned.channels + 2
REACH = 4  # cells that a patch may move each way
SIDE = 2 * REACH + 1
BLOCK = 3  # cells a side; a patch is 2 x 2 blocks, and patches overlap by half
SHIFTS = np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1][::-1].reshape(2, -1).T.astype(np.float32)
STEPS = np.arange(-REACH, REACH + 1.0)
MOMENTS = np.array([np.ones(SIDE), STEPS])
PATCH_CELLS = (2 * BLOCK) ** 2
MS_PER_PIXEL = 2e-4


class Refiner:
    """The frame at one size, ready to be laid on the map at any pose."""

    def __init__(self, picture: Picture, frame_size: Size, learned: Learned, product: Product) -> None:
        self._learned = learned
        self._product = product
        self.picture = picture
        self._frame_from_picture = zoom(*np.divide(frame_size, picture.size))
        cells, field = self._describe(picture)
        self._edges = fine_edges(picture, field)
        rows, columns = (max(2, -(-side // BLOCK)) for side in cells.shape[:2])
        self._cells = np.pad(cells, ((0, rows * BLOCK - len(cells)), (0, columns * BLOCK - cells.shape[1]), (0, 0)))
        self._blocks_px = (np.mgrid[:rows, :columns][::-1].reshape(2, -1).T * BLOCK + (BLOCK - 1) / 2) * FINE_PX
        self._power = np.einsum("yxc,yxc->yx", self._cells, self._cells)
        # A patch stands where its confident cells are, which matters at the frame's edge and beside a mask.
        cell_px = np.mgrid[: rows * BLOCK, : columns * BLOCK][::-1].transpose(1, 2, 0) * FINE_PX
        moments = _patches(_blocks(np.dstack([cell_px * self._power[..., None], self._power]))).reshape(-1, 3)
        self._used = moments[:, 2] > DENSE.min_patch_power * PATCH_CELLS
        self._patches_px = moments[self._used, :2] / moments[self._used, 2:]
        self._equations = Equations(self._patches_px, self._patches_px, np.eye(3), picture.size)

    def refine(self, area: Area, plane_from_frame: Array, clock: Clock) -> tuple[Proposal, Correlations]:
        plane_from_picture = plane_from_frame @ self._frame_from_picture
        margin_px = REACH * FINE_PX
        size = self._cells.shape[1] * FINE_PX + 2 * margin_px, len(self._cells) * FINE_PX + 2 * margin_px
        clock.check(MS_PER_PIXEL * size[0] * size[1])
        view = area.plane.render(plane_from_picture @ shift(-margin_px, -margin_px), size, clock)
        ground, field = self._describe(view)
        blocks = self._correlate(ground)
        patches = _patches(blocks).reshape(-1, SIDE**2)[self._used] / PATCH_CELLS
        warp = self._follow(patches)
        expected = (apply(warp, self._patches_px) - self._patches_px) / FINE_PX
        found, peaks = _peaks(patches, expected)

        power = np.einsum("yxc,yxc->yx", ground, ground)[REACH:-REACH, REACH:-REACH]
        moves = (apply(warp, self._blocks_px) - self._blocks_px) / FINE_PX
        noise = math.sqrt((self._power * (power + DENSE.min_patch_power)).sum() / CHANNELS)
        edges = self._laid_over(fine_edges(view, field), shift(margin_px, margin_px) @ warp)
        errors_px = np.hypot(*(peaks - expected)[found].T) * FINE_PX
        correlations = Correlations(
            block_peak(blocks.reshape(-1, SIDE, SIDE), moves, noise),
            consensus(errors_px / DENSE.tolerance_px, len(patches)),
            *edge_peak_and_sidelobe(self._edges, edges),
        )
        proposal = Proposal(
            area,
            frame_px=apply(self._frame_from_picture, self._patches_px[found]),
            plane_m=apply(plane_from_picture, self._patches_px[found] + peaks[found] * FINE_PX),
            unguided=int(found.sum()),
            plane_from_frame=plane_from_picture @ warp @ np.linalg.inv(self._frame_from_picture),
            tolerance_m=DENSE.tolerance_px * scale_at(plane_from_picture, centre(self.picture.size)),
        )
        return proposal, correlations

    def _describe(self, picture: Picture) -> tuple[Array, Array]:
        field = edge_field(picture)
        edges = DENSE.edge_weight * pooled(field, picture, FINE_PX)
        return np.dstack([self._learned.fine_cells(picture), edges]), field

    def _laid_over(self, edges: Array, view_from_picture: Array) -> Array:
        transform = similarity(0, 0.5) @ view_from_picture @ similarity(0, 2) @ shift(-EDGE_REACH, -EDGE_REACH)
        size = self._edges.shape[1] + 2 * EDGE_REACH, len(self._edges) + 2 * EDGE_REACH
        return cv2.warpPerspective(edges, transform, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)

    def _correlate(self, ground: Array) -> Array:
        """Each block's sum of products at each shift: rows x columns x shifts."""
        height, width = self._cells.shape[:2]
        rows, columns = height // BLOCK, width // BLOCK
        span = BLOCK + 2 * REACH
        windows = np.lib.stride_tricks.sliding_window_view(ground, (span, span, CHANNELS))[::BLOCK, ::BLOCK, 0]
        blocks = self._cells.reshape(rows, BLOCK, columns, BLOCK, CHANNELS).transpose(0, 2, 4, 1, 3)
        products = self._product(
            windows[:rows, :columns].reshape(-1, span**2, CHANNELS), blocks.reshape(-1, CHANNELS, BLOCK**2)
        )
        products = products.reshape(rows, columns, span, span, BLOCK, BLOCK)
        total = sum(products[:, :, y : y + SIDE, x : x + SIDE, y, x] for y, x in np.ndindex(BLOCK, BLOCK))
        return np.reshape(total, (rows, columns, -1))

    def _follow(self, patches: Array) -> Array:
        """The warp that the patches agree on: each votes for the shifts that it likes near the last warp's."""
        likelihood = np.exp(DENSE.vote_sharpness * (patches - patches.max(axis=1, keepdims=True, initial=-1)))
        likelihood = (likelihood / likelihood.mean(axis=1, keepdims=True)).reshape(-1, SIDE, SIDE).astype(float)
        warp = np.eye(3)
        expected = np.zeros((len(patches), 2))
        for window in DENSE.vote_windows_cells:
            near = np.exp(-0.5 * ((STEPS - expected[:, :, None]) / window) ** 2)
            near /= near.sum(axis=2, keepdims=True) + 1e-9
            # Along each axis, the sum of the votes and their first moment: 2 x 2 for each patch.
            across, down = (near[:, axis, None] * MOMENTS for axis in (0, 1))
            sums = down @ likelihood @ across.transpose(0, 2, 1)
            support = sums[:, 0, 0]
            targets = self._patches_px + sums[:, [0, 1], [1, 0]] / (support[:, None] + 1e-12) * FINE_PX
            self._equations.aim_at(targets)
            warp = self._equations.solve(support / (support + 2), 3 * window * FINE_PX)
            expected = (apply(warp, self._patches_px) - self._patches_px) / FINE_PX
        return warp


def _blocks(cells: Array) -> Array:
    return cells.reshape(len(cells) // BLOCK, BLOCK, -1, BLOCK, cells.shape[2]).sum(axis=(1, 3))


def _patches(blocks: Array) -> Array:
    pairs = blocks[1:] + blocks[:-1]
    return pairs[:, 1:] + pairs[:, :-1]


def _peaks(patches: Array, expected: Array) -> tuple[Array, Array]:
    """Each patch's best shift within two cells of the expected one, to a fraction of a cell, where that is a peak."""
    near = (np.abs(SHIFTS[:, 0] - expected[:, :1]) <= 2) & (np.abs(SHIFTS[:, 1] - expected[:, 1:]) <= 2)
    best = np.where(near, patches, -np.inf).argmax(axis=1)
    inside = (np.abs(SHIFTS[best]) < REACH).all(axis=1)
    neighbours = np.clip(best[:, None] + np.array([0, -1, -SIDE, 1, SIDE]), 0, SIDE**2 - 1)
    values = np.take_along_axis(patches, neighbours, axis=1)
    found = inside & (values[:, :1] > values[:, 1:]).all(axis=1) & (values[:, 0] > 0)
    # The peaks are narrow: a parabola through the values themselves would pull each toward its whole cell.
    values = np.log(np.maximum(values, 0.1 * np.abs(values[:, :1]) + 1e-9))
    top, before, after = values[:, :1], values[:, 1:3], values[:, 3:]
    return found, SHIFTS[best] + (after - before) / np.maximum(2 * (2 * top - before - after), 1e-9)
