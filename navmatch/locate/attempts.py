"""The order in which matchers are tried: the cheapest that is likely to work comes first.

The rows of stage STATED search what the priors state. If all fail, the rows of stage WIDER run for each of
`plan.later_searches`, in case a prior is wrong. A brief search runs the rows of stage BRIEF alone.
"""

from dataclasses import dataclass
from enum import Enum, auto

from navmatch.verify.methods import EDGES, LAST_SIFT, LEARNED, SIFT, Method


class Stage(Enum):
    STATED = auto()
    WIDER = auto()
    BRIEF = auto()


class Kinds(Enum):
    """The frames on which a matcher pays where the scale is known. Where it is not, all are tried."""

    ALL = auto()
    COLOUR = auto()  # keypoints do not carry over to another sensor
    GREY = auto()  # which may be another sensor's, and share only its edges with the map
    NONE = auto()

    def include(self, in_colour: bool) -> bool:
        return self in (Kinds.ALL, Kinds.COLOUR if in_colour else Kinds.GREY)


@dataclass(frozen=True)
class Attempt:
    stage: Stage
    matcher: Method
    frames: int | None  # how many of a pair's three (fused, and each alone); None for all
    at_known_scale: Kinds


# fmt: off
ATTEMPTS = {
    #           stage         matcher    frames  at a known scale
    "auto": (
        Attempt(Stage.STATED, LEARNED,   None,   Kinds.ALL),
        Attempt(Stage.STATED, EDGES,     2,      Kinds.ALL),
        Attempt(Stage.STATED, LAST_SIFT, 1,      Kinds.COLOUR),
        Attempt(Stage.WIDER,  LEARNED,   2,      Kinds.ALL),
        Attempt(Stage.WIDER,  EDGES,     2,      Kinds.GREY),
        Attempt(Stage.WIDER,  LAST_SIFT, 1,      Kinds.NONE),
        Attempt(Stage.BRIEF,  LEARNED,   None,   Kinds.ALL),
        Attempt(Stage.BRIEF,  LAST_SIFT, 1,      Kinds.NONE),
    ),
    "dense": (
        Attempt(Stage.STATED, LEARNED,   None,   Kinds.ALL),
        Attempt(Stage.STATED, EDGES,     2,      Kinds.ALL),
        Attempt(Stage.WIDER,  LEARNED,   2,      Kinds.ALL),
        Attempt(Stage.WIDER,  EDGES,     2,      Kinds.GREY),
        Attempt(Stage.BRIEF,  LEARNED,   None,   Kinds.ALL),
    ),
    "sift": (
        Attempt(Stage.STATED, SIFT,      None,   Kinds.ALL),
        Attempt(Stage.WIDER,  SIFT,      2,      Kinds.ALL),
        Attempt(Stage.BRIEF,  SIFT,      None,   Kinds.ALL),
    ),
}
# fmt: on
METHODS = tuple(ATTEMPTS)
