"""Finding a frame on the map. Every matcher proposes the same thing, and one check judges it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from navmatch.maps import ReferenceMap
from navmatch.matching.dense.matcher import Dense
from navmatch.matching.search import Matcher
from navmatch.matching.sift.matcher import Sift


@dataclass(frozen=True)
class Entry:
    """A matcher, and how much it is worth once another has failed."""

    method: str
    make: Callable[[ReferenceMap, int | None], Matcher]
    frames: int = 2  # of a pair's three: fused, and each alone
    # Whether to try it where the scale is known: given a frame in colour, and a search that is unlikely to succeed.
    at_known_scale: Callable[[bool, bool], bool] = lambda colour, unlikely: True


MATCHERS = (
    Entry("dense", Dense),
    Entry("dense", partial(Dense, edges=True), at_known_scale=lambda colour, unlikely: not (colour and unlikely)),
    Entry("sift", Sift, frames=1, at_known_scale=lambda colour, unlikely: colour and not unlikely),
)
