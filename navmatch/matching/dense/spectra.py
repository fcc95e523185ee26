"""Correlating many templates with many tiles in the frequency domain.

Transforms this small are fastest as matrix products, which also skip the zeros that pad a template and the outputs that
wrap around. Arrays are real throughout, with real and imaginary parts side by side, in layouts that need no transpose.
"""

from functools import cache

import numpy as np

from navmatch.core.types import Array
from navmatch.models.runtime import Product

TILE = 80  # cells a side
TEMPLATE = 28
STEP = TILE - TEMPLATE + 1  # positions a side at which a template lies wholly in a tile
HALF = TILE // 2 + 1


def _wave(frequencies: int, positions: int) -> tuple[Array, Array]:
    angle = 2 * np.pi * np.outer(np.arange(frequencies), np.arange(positions)) / TILE
    return np.cos(angle), np.sin(angle)


@cache
def _forward_matrices(side: int) -> tuple[Array, Array, Array]:
    cos, sin = _wave(HALF, side)
    rows = np.stack([cos, -sin], axis=1).reshape(-1, side)
    cos, sin = _wave(TILE, side)
    real, imaginary = np.hstack([cos, sin]), np.hstack([-sin, cos])
    columns = np.stack([real, imaginary], axis=1).reshape(-1, 2 * side)
    # Against a tile's (re, im), a template's (re, im) gives the real part of tile x conj(it); (-im, re) the other.
    both_parts = np.stack([real, imaginary, -imaginary, real], axis=1).reshape(-1, 2 * side)
    return rows.astype(np.float32), columns.astype(np.float32), both_parts.astype(np.float32)


@cache
def _inverse_matrices() -> tuple[Array, Array]:
    cos, sin = (wave.T for wave in _wave(TILE, STEP))
    columns = np.vstack([np.stack(pair, axis=2).reshape(STEP, -1) for pair in ((cos, -sin), (sin, cos))])
    cos, sin = (wave.T for wave in _wave(HALF, STEP))
    twice = np.r_[1, np.full(HALF - 2, 2), 1] / TILE**2  # the half spectrum stands for its mirror too
    rows = np.stack([cos * twice, -sin * twice], axis=2).reshape(STEP, -1)
    return columns.astype(np.float32), rows.astype(np.float32)


def _transform(cells: Array, rows: Array, columns: Array, product: Product) -> Array:
    side = len(cells)
    return product(columns, product(rows, cells.reshape(side, -1)).reshape(HALF, 2 * side, -1))


def tile_spectrum(tile: Array, product: Product) -> Array:
    """TILE x TILE x channels, to frequencies x (2 channels)."""
    rows, columns, _ = _forward_matrices(TILE)
    return _transform(tile, rows, columns, product).reshape(HALF * TILE, -1)


def template_spectra(templates: Array, product: Product) -> Array:
    """TEMPLATE x TEMPLATE x channels x templates, to frequencies x 2 x (2 channels) x templates."""
    rows, _, both_parts = _forward_matrices(TEMPLATE)
    return _transform(templates, rows, both_parts, product).reshape(HALF * TILE, 2, -1, templates.shape[-1])


def correlate(tiles: list[Array], templates: Array, product: Product) -> Array:
    """Scores of shape STEP x STEP x tiles x templates: the sum of products with a template's top left at each cell."""
    spectra = product(np.stack(tiles, axis=1)[:, None], templates)
    columns, rows = _inverse_matrices()
    halfway = product(columns, spectra.reshape(HALF, 2 * TILE, -1))
    return product(rows, halfway.reshape(2 * HALF, -1)).reshape(STEP, STEP, len(tiles), -1)
