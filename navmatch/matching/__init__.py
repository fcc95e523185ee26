"""Finding a frame on the map. Every matcher proposes the same thing, and one check judges it."""

from collections.abc import Callable
from functools import partial

from navmatch.maps import ReferenceMap
from navmatch.matching.dense import Dense
from navmatch.matching.search import Matcher
from navmatch.matching.sift import Sift

# For each method, its matchers in the order in which they are tried.
MATCHERS: dict[str, tuple[Callable[[ReferenceMap, int | None], Matcher], ...]] = {
    "dense": (Dense, partial(Dense, edges=True)),
    "sift": (Sift,),
}
