"""The table of attempts is what the finder follows."""

import pytest

from navmatch.core.clock import Clock
from navmatch.imagery.sources import Frame
from navmatch.locate.finder import Finder, Frames
from navmatch.locate.sensors import Order
from navmatch.matching.dense.matcher import Dense
from navmatch.matching.search import Area, Search
from navmatch.verify.integrity import NOT_ON_MAP, Verifier


def tried(reference, frame, monkeypatch, method="auto", brief=False, gsd_m=0.4):
    """The matchers that a failing search runs, in order, with a mark on those that go past the priors."""
    names = []

    def failing(verifier, source, search, clock, past_priors, near_misses):
        matcher = verifier.matcher
        name = type(matcher._pyramid.feature if isinstance(matcher, Dense) else matcher).__name__.lower()
        names.append(f"{name}+" if past_priors else name)
        yield NOT_ON_MAP

    monkeypatch.setattr(Verifier, "verdicts", failing)
    plane = reference.planes[0]
    search = Search((Area(plane, plane.sheet_box_m),), 40, 10, gsd_m, 0.1)
    finder = Finder(reference, method, Order.CHEAPEST_FIRST, 1, exhaustive=False)
    assert list(finder.find(Frames(Frame(frame), None, lambda source: source, None), search, Clock(), brief)) == [
        NOT_ON_MAP
    ]
    return " ".join(names)


@pytest.mark.parametrize(
    ("colour", "options", "order"),
    [
        (True, {}, "learned edges sift learned+ learned+"),
        (False, {}, "learned edges learned+ edges+ learned+ edges+"),
        (True, {"brief": True}, "learned"),
        (False, {"brief": True}, "learned"),
        (False, {"brief": True, "gsd_m": None}, "learned sift"),
        (True, {"method": "dense"}, "learned edges learned+ learned+"),
        (False, {"method": "sift"}, "sift sift+ sift+"),
    ],
)
def test_the_order_of_attempts(world, reference, monkeypatch, colour, options, order):
    frame = world.visible() if colour else world.frame()[..., 3]
    assert tried(reference, frame, monkeypatch, **options) == order
