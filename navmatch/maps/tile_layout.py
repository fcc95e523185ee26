"""Telling XYZ from TMS and z/y/x. The names do not say, and a wrong guess puts the map in another hemisphere.

The pictures do say: a tile's edge runs on into its true neighbour.
"""

from collections import Counter
from contextlib import suppress

import numpy as np

from navmatch.core.errors import InputError
from navmatch.core.types import Array
from navmatch.maps.tiles import TMS, XYZ, Layout, TileSet, cell_codes

MOST_PAIRS = 200
DECISIVE_LEAD = 4  # in votes; with it, no more pairs are read
CLEAR_SEAM = 0.7  # a seam votes if its step is at most this share of the next best side's


def layout_by_seams(tiles: TileSet) -> Layout | None:
    """None where the tiles cannot tell, as when they lie in one row."""
    for zoom in sorted(tiles.numbers, reverse=True):
        second = _side_of_next(tiles, zoom, (0, 1))
        if second in ("south", "north"):
            return XYZ if second == "south" else TMS
        first = _side_of_next(tiles, zoom, (1, 0))
        if first in ("south", "north"):
            return Layout(row_first=True, rows_northward=first == "north")
    return None


def _side_of_next(tiles: TileSet, zoom: int, step: tuple[int, int]) -> str | None:
    """On which side of a tile lies the one whose numbers are greater by `step`."""
    numbers = tiles.numbers[zoom]
    with_next = numbers[np.isin(cell_codes(numbers + step), cell_codes(numbers))]
    votes: Counter[str] = Counter(east=0, south=0, north=0)
    for first, second in np.random.default_rng(0).permutation(with_next)[:MOST_PAIRS].tolist():
        with suppress(InputError):  # a damaged tile is reported when a search meets it
            tile, following = tiles.pixels(zoom, first, second), tiles.pixels(zoom, first + step[0], second + step[1])
            if tile is not None and following is not None and (side := _matching_side(tile, following)):
                votes[side] += 1
        if 2 * max(votes.values()) - votes.total() >= DECISIVE_LEAD:
            break
    side, count = votes.most_common(1)[0]
    return side if count > 0.75 * votes.total() else None


def _matching_side(tile: Array, following: Array) -> str | None:
    if tile.shape != following.shape:
        return None
    seams = {"east": tile[:, -1] - following[:, 0], "south": tile[-1] - following[0], "north": tile[0] - following[-1]}
    steps = {}
    for side, differences in seams.items():
        known = differences[np.isfinite(differences)]
        if known.size >= 32 and known.any():  # two blank margins match whichever way they meet
            steps[side] = np.abs(known).mean()
    if len(steps) < len(seams):
        return None
    best, second, _ = sorted(steps, key=lambda side: steps[side])
    return best if steps[best] < CLEAR_SEAM * steps[second] else None
