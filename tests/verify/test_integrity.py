"""Each verdict, from a scripted matcher whose one measurement is its evidence."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from navmatch import Reason
from navmatch.core.clock import Clock
from navmatch.core.geometry import apply, grid, shift
from navmatch.imagery.pixels import Picture
from navmatch.imagery.sources import Frame
from navmatch.maps.picture import picture_map
from navmatch.matching.matcher import Measured, Shortlist
from navmatch.matching.search import Area, Proposal, Search
from navmatch.verify import integrity
from navmatch.verify.integrity import Verifier
from navmatch.verify.settings import DENSE_SCRUTINY
from navmatch.verify.shape import is_plausible

SIZE = 120, 100
THRESHOLD = 35  # the least size of search below, and the five nats required beyond it
NOISE = np.random.default_rng(0).random(SIZE[::-1], np.float32)
FRAME = Frame(NOISE)
PLANE = picture_map(Picture(np.zeros((600, 600), np.float32))).planes[0]
AREA = Area(PLANE, PLANE.sheet_box_m)
SEARCH = Search((AREA,), 0, 10, 1, 0.1)


@dataclass
class Place:
    nats: float
    x: float = 100
    score: float = 10
    bend: np.ndarray = field(default_factory=lambda: np.eye(3))
    points: np.ndarray = field(default_factory=lambda: grid(SIZE, 6))
    closer_nats: float | None = None
    in_area: bool = True
    area = AREA
    gsd_m = 1.0

    @property
    def centre_m(self):
        return np.array([self.x + 60, 250])

    def measured(self, nats):
        pose = shift(self.x, 200) @ self.bend
        proposal = Proposal(AREA, self.points, apply(pose, self.points), len(self.points), pose, 2.5)
        return Measured(proposal, nats, Picture(NOISE), 0.02, 1.0)

    def measure(self):
        return self.measured(self.nats)

    def measure_closer(self, first):
        return None if self.closer_nats is None else self.measured(self.closer_nats)

    def sharpen(self, first):
        return None


@dataclass
class Scripted:
    places: tuple
    flipped_at: dict

    def shortlists(self, source, search, clock):
        if source is FRAME:
            yield Shortlist(self.places, 1)
        elif search.heading_deg in self.flipped_at:
            yield Shortlist([self.flipped_at[search.heading_deg]], 1)


class AsMeasured:
    scrutiny = DENSE_SCRUTINY
    min_log_poses = 30

    def nats(self, measurements, rank):
        return measurements

    def could_pass(self, rank, best_score, best_margin_nats):
        return rank.score > 2

    def sidelobe(self, measurements):
        return 2.5


def verdict(*places, flipped_at=None, past_priors=False, near_misses=None):
    verifier = Verifier(Scripted(places, flipped_at or {}), AsMeasured())
    (result,) = verifier.verdicts(FRAME, SEARCH, Clock(), past_priors, [] if near_misses is None else near_misses)
    return result


def test_evidence_must_pass_the_threshold():
    assert verdict(Place(THRESHOLD + 0.5)).margin_nats == pytest.approx(0.5)
    assert verdict(Place(THRESHOLD - 0.5)) is integrity.NOT_ON_MAP


def test_a_search_past_the_priors_needs_more():
    assert verdict(Place(THRESHOLD + 0.5), past_priors=True) is integrity.NOT_ON_MAP
    assert verdict(Place(THRESHOLD + 1.5), past_priors=True)


def test_a_larger_search_has_more_poses():
    def log_poses(search):
        return search.log_poses(AREA, np.eye(3), SIZE, 0.02)

    small = Search((Area(PLANE, PLANE.sheet_box_m / 4),), 0, 10, 1, 0.1)
    assert log_poses(SEARCH) - log_poses(small) == pytest.approx(np.log(16), abs=0.1)
    assert log_poses(SEARCH) < log_poses(Search((AREA,), gsd_m=1, scale_error=0.1)) < log_poses(Search((AREA,)))


def test_a_closer_look_settles_a_doubt_either_way():
    assert verdict(Place(THRESHOLD - 1, closer_nats=THRESHOLD + 4))
    assert not verdict(Place(THRESHOLD + 1, closer_nats=THRESHOLD - 4))
    assert not verdict(Place(THRESHOLD - 10, closer_nats=THRESHOLD + 40))


def test_a_second_place_that_passes_is_ambiguous_however_clear_the_first():
    result = verdict(Place(300), Place(THRESHOLD + 0.5, x=400, score=3))
    assert result is integrity.REPEATED
    assert result.reason == Reason.AMBIGUOUS
    assert verdict(Place(300), Place(THRESHOLD - 0.5, x=400, score=3))


def test_a_rival_is_weighed_as_if_it_led_unless_it_stands_on_the_leaders_ground():
    class WithLead(AsMeasured):
        def nats(self, measurements, rank):
            return measurements + (5 if all(rank.score >= score for score in rank.other_scores) else 0)

    for x, passes in ((400, False), (140, True)):
        verifier = Verifier(Scripted((Place(300), Place(THRESHOLD - 4, x=x, score=3)), {}), WithLead())
        assert bool(next(verifier.verdicts(FRAME, SEARCH, Clock(), False, []))) == passes


def test_a_rival_that_nearly_passes_stops_a_weak_best():
    assert verdict(Place(THRESHOLD + 5), Place(THRESHOLD - 2, x=400, score=9)) is integrity.REPEATED
    assert verdict(Place(THRESHOLD + 5), Place(THRESHOLD - 6, x=400, score=9))


def test_the_same_place_or_one_outside_the_area_is_no_rival():
    assert verdict(Place(60), Place(59, x=102, score=9))
    assert verdict(Place(90, x=400, score=11, in_area=False), Place(60)).proposal.plane_from_frame[0, 2] == 100


def test_an_earlier_attempts_near_miss_is_a_rival():
    near_misses = []
    assert verdict(Place(THRESHOLD - 1, x=400), near_misses=near_misses) is integrity.NOT_ON_MAP
    assert verdict(Place(THRESHOLD + 1, x=400), near_misses=near_misses)
    assert verdict(Place(THRESHOLD + 1), near_misses=near_misses) is integrity.REPEATED


@pytest.mark.parametrize("points", [grid((120, 6), 6), grid((12, 12), 6)], ids=["a strip", "a corner"])
def test_inliers_that_cannot_place_the_centre_are_ambiguous(points):
    result = verdict(Place(60, points=points))
    assert result is integrity.NARROW
    assert result.reason == Reason.AMBIGUOUS


def test_too_few_points_are_no_match():
    assert verdict(Place(60, points=grid(SIZE, 2))) is integrity.NOT_ON_MAP


@pytest.mark.parametrize(
    "bend",
    [np.diag([2.2, 1, 1]), np.array([[1, 0, 0], [0, 1, 0], [0, 0.03, 1]])],
    ids=["stretched", "steep"],
)
def test_a_fit_that_no_camera_could_make_is_implausible(bend):
    result = verdict(Place(60, bend=bend, points=grid(SIZE, 30)))
    assert result is integrity.IMPLAUSIBLE
    assert result.reason == Reason.IMPLAUSIBLE


def test_a_mirrored_or_collapsed_homography_is_not_plausible():
    assert is_plausible(np.eye(3), SIZE)
    for scales in ([-1, 1, 1], [0, 0, 1], [np.nan, 1, 1]):
        assert not is_plausible(np.diag(scales), SIZE)


@pytest.mark.parametrize("heading_deg", [0, 180], ids=["left for right", "top for bottom"])
def test_a_weak_fit_is_refused_when_the_flipped_frame_fits(heading_deg):
    result = verdict(Place(THRESHOLD + 2), flipped_at={heading_deg: Place(60, score=15)})
    assert result is integrity.MIRRORED
    assert result.reason == Reason.IMPLAUSIBLE
    assert verdict(Place(THRESHOLD + 2), flipped_at={heading_deg: Place(20, score=15)})
