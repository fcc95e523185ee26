"""Where to look while there is no fix. No one search is large; together they cover all that may be true."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, cycle

import numpy as np

SCALE_RUNG = 1.5  # the factor between the scales of two searches, which together leave no gap
MOST_RUNGS = 4
EXTENTS = (1.0, 1.0, 1.6, 1.0, 1.0, 0.0)  # of the mosaic: the usual, a larger one, and the latest frame alone
HEXAGON = np.exp(1j * np.pi / 3 * np.arange(6))


@dataclass(frozen=True)
class Look:
    """One search. A wide one covers where the aircraft can have got to, rather than where it is expected."""

    extent: float = 1.0
    wide: bool = False
    any_heading: bool = False
    rung: int = 0  # the power of SCALE_RUNG by which the expected scale is multiplied
    offset: complex = 0j  # north and east, in radii of the largest search


@dataclass
class Doubts:
    """What the searches must cover. The caller keeps it up to date."""

    rungs: int = 0  # each way
    radii: float = 0.0  # of the largest search, to where the aircraft can have got to
    wide: bool = False  # whether that, or a wrong heading, lies past the usual search


def looks(doubts: Doubts) -> Iterator[Look]:
    """The usual look keeps coming back, since that is where a growing mosaic will most likely first fit."""
    others = _unusual(doubts)
    for number, extent in enumerate(cycle(EXTENTS)):
        yield Look(extent)
        if doubts.rungs > 1 or doubts.radii > 1:
            yield from filter(None, (next(others), next(others)))
        elif doubts.wide or number % 2:
            yield from filter(None, [next(others)])


def _unusual(doubts: Doubts) -> Iterator[Look | None]:
    while True:
        found = False
        for look in _round(doubts):
            found = True
            yield look
        if not found:
            yield None


def _round(doubts: Doubts) -> Iterator[Look]:
    if doubts.wide:
        yield Look(wide=True, any_heading=True)
    for rung in range(1, min(doubts.rungs, MOST_RUNGS) + 1):
        yield Look(rung=rung)
        yield Look(rung=-rung)
    for ring in count(1):
        if 1.5 * ring - 0.5 > doubts.radii:
            return
        for offset in _ring(ring):
            yield Look(wide=True, any_heading=True, offset=offset)


def _ring(ring: int) -> Iterator[complex]:
    """The centres of unit discs that, ring by ring, cover the plane."""
    for corner, following in zip(HEXAGON, np.roll(HEXAGON, -1), strict=True):
        yield from (complex(1.7 * (corner * (ring - step) + following * step)) for step in range(ring))
