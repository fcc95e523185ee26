"""Finding a frame on the map. Every matcher proposes the same thing, and one check judges it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from navmatch.maps import ReferenceMap
from navmatch.matching.dense import Dense
from navmatch.matching.search import Matcher
from navmatch.matching.sift import Sift


@dataclass(frozen=True)
class Entry:
    """A matcher, and how much it is worth once another has failed."""

    method: str
    make: Callable[[ReferenceMap, int | None], Matcher]
    frames: int = 2  # of a pair's three: fused, and each alone
    under_priors: Callable[[bool, bool], bool] = lambda in_colour, past_them: True  # where the scale is known


MATCHERS = (
    Entry("dense", Dense),
    Entry("dense", partial(Dense, edges=True), under_priors=lambda in_colour, past_them: not (in_colour and past_them)),
    Entry("sift", Sift, frames=1, under_priors=lambda in_colour, past_them: in_colour and not past_them),
)
