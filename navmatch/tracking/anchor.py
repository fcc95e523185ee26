"""Tying odometry to the map: when and where to search, and whether to believe what a search finds.

A match that confirms a sure track is taken at once. Any other is a candidate, which is carried along by odometry and
gathers evidence from later matches, each counting only for the ground that is new in it.
"""

import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

from navmatch.core.results import Reason
from navmatch.locate.locator import Locator
from navmatch.tracking.estimator import POSITION, Estimate, MapFix
from navmatch.tracking.run import Run, Shot
from navmatch.tracking.search import Found, Search, search_map
from navmatch.tracking.widening import SCALE_RUNG, Doubts, Look, looks
from navmatch.tracking.witnesses import Witnesses

ROUTINE_SPANS, ROUTINE_S = 0.2, 3.0  # between searches while all is well; odometry hardly drifts in less
EAGER_S, PATIENT_S, EAGER_MISSES = 0.15, 0.45, 10  # between searches while there is no fix
LARGEST_RADIUS_SPANS = 3.0
SURE_SPANS = 0.1  # a track with a smaller sigma leaves a false match almost no room
FASTEST_M_S = 50.0
CUT_SPANS = 4.0  # a recording that was cut may go on from about this far away
DOUBT_AFTER_S, DOUBT_M_S = 30.0, 5.0  # with odometry but no fix, the last one is slowly doubted
# The evidence past the integrity check's threshold, and the frames, that begin a track and that move one.
BEGIN_NATS, BEGIN_FRAMES = 5.0, 2
JUMP_NATS, JUMP_FRAMES = 12.0, 3
PASS_NATS = 5.0  # what it is worth that ground which was not seen before passes the check at all
NARROW_SEARCH_NATS = 6.0  # by which a search around a candidate flatters a match, against the search that found it
CANDIDATE_MISSES = 3


@dataclass(frozen=True, eq=False)
class Candidate:
    estimate: Estimate
    found: Found
    run: Run  # on whose ground that was found
    nats: float
    jumps: bool  # it contradicts a track
    frames: int = 1
    misses: int = 0

    @property
    def convincing(self) -> bool:
        if self.jumps:
            return self.nats >= JUMP_NATS and self.frames >= JUMP_FRAMES
        return self.nats >= BEGIN_NATS and self.frames >= BEGIN_FRAMES


class Anchor:
    def __init__(self, locator: Locator, background: bool, start_radius_m: float) -> None:
        self._locator = locator.without_camera()
        self._map_gsd_m = min(plane.gsd_m for plane in locator.reference.planes)
        self._worker = ThreadPoolExecutor(1, "navmatch-search") if background else None
        self._pending: tuple[Run, Search, Future[Found | Reason]] | None = None
        self._start_radius_m = start_radius_m
        self._doubts = Doubts()
        self._looks = looks(self._doubts)
        self._searched_s = -math.inf
        self._searched_shot: Shot | None = None
        self._unfinished: Look | None = None
        self._misses = 0
        self._reachable_m = 0.0  # from the estimate, where that is more than its covariance allows
        self._repeats_here = False
        self._cut = False
        self._last: Found | None = None
        self._fixed_run: Run | None = None
        self.candidate: Candidate | None = None
        self.fixed_s: float | None = None
        self.reason = "searching"
        self.jumps = 0

    def holds(self, run: Run | None) -> bool:
        """Whether the latest search passed, and odometry has run unbroken since."""
        return run is not None and run is self._fixed_run

    def carry(self, change: Callable[[Estimate], Estimate], run: Run) -> None:
        """A frame that odometry ties to the candidate's agrees with it as much as one that matches the map."""
        if self.candidate:
            frames = self.candidate.frames + 1 if run is self.candidate.run else self.candidate.frames
            self.candidate = replace(self.candidate, estimate=change(self.candidate.estimate), frames=frames)

    def flown_blind(self, dt: float) -> None:
        self._reachable_m += FASTEST_M_S * dt
        self._looks, self._misses = looks(self._doubts), 0
        self.candidate = None

    def broken(self, dt: float) -> None:
        """A frame could not be followed."""
        self._reachable_m += FASTEST_M_S * dt
        self.reason = self.reason or "searching"

    def cut(self, span_m: float) -> None:
        """One clear frame had nothing in common with the one before."""
        self._reachable_m = max(self._reachable_m, CUT_SPANS * span_m)
        self._cut, self.reason = True, self.reason or "searching"

    def contradicts(self, run: Run | None) -> bool:
        """Whether the frames speak against the prediction, though they do not yet make another track."""
        if self.candidate and self.candidate.jumps and self.candidate.frames > 1:
            return True
        return self._cut and self._misses > 0 and run is not None and run.frames > 1

    def corrected(self, state: Witnesses, run: Run, deadline_ms: float | None) -> Witnesses:
        """Start a search if one is due, and take in whatever has been found."""
        if self.candidate and self.candidate.convincing and self.candidate.run is run:
            return self._believed(state, self.candidate.found, run)
        if self._pending is None and self._due(run):
            self._start(state, run, deadline_ms)
        if self._pending is None or not self._pending[2].done():
            return state
        (searched, search, answer), self._pending = self._pending, None
        result = answer.result()
        if searched is not run:  # its mosaic lay on ground that odometry has since lost
            return state
        if isinstance(result, Found):
            return self._judged(state, result, search, run)
        if result is Reason.OUT_OF_TIME:  # the work on the map is kept, so the same search will get further
            self._unfinished = None if search.look.rung else search.look
            self._searched_s, self._searched_shot = -math.inf, None
            self.reason = self.reason and str(result)
        else:
            self._missed(str(result), search.look)
        return state

    def close(self) -> None:
        if self._worker:
            self._worker.shutdown(cancel_futures=True)

    def _due(self, run: Run) -> bool:
        waited_s = run.time_s - self._searched_s
        unchanged = run.shots[-1] is self._searched_shot
        if self.holds(run) and self._searched_shot:
            way = math.dist(self._searched_shot.keyframe.pose.position, run.odometry.pose.position)
            return not unchanged and (waited_s >= ROUTINE_S or way > ROUTINE_SPANS * run.span)
        if self.candidate and unchanged and waited_s < 1:
            return False
        return waited_s >= (EAGER_S if self._misses < EAGER_MISSES else PATIENT_S)

    def _start(self, state: Witnesses, run: Run, deadline_ms: float | None) -> None:
        span_m = run.span * state.flown.scale
        guide = state.guide(SURE_SPANS * span_m)
        largest_m = max(LARGEST_RADIUS_SPANS * span_m, self._start_radius_m + span_m if self.fixed_s is None else 0)
        reachable_m = self._reach_m(state, guide)
        self._doubt(guide, reachable_m, largest_m)
        look = self._unfinished or (Look() if self.candidate else next(self._looks))
        self._unfinished = None
        search = Search(
            tuple(run.shots),
            self.candidate.estimate if self.candidate else guide,
            look,
            run.span,
            run.tilt_rad,
            self._map_gsd_m,
            reachable_m,
            largest_m,
        )
        if self._worker:
            answer = self._worker.submit(search_map, self._locator, search, None)
        else:
            answer = Future()
            answer.set_result(search_map(self._locator, search, deadline_ms))
        self._pending = run, search, answer
        self._searched_s, self._searched_shot = run.time_s, run.shots[-1]

    def _doubt(self, guide: Estimate, reachable_m: float, largest_m: float) -> None:
        doubts = self._doubts
        doubts.rungs = round(math.log(1 + 1.5 * guide.scale_error) / math.log(SCALE_RUNG) + 0.2)
        doubts.wide = reachable_m > 3 * guide.sigma(POSITION)
        doubts.radii = 0 if guide.origin is None else reachable_m / largest_m
        if self.fixed_s is None:  # a compass may be wrong, and a height may be of another kind
            doubts.wide = doubts.wide or guide.oriented
            doubts.rungs = max(doubts.rungs, self._misses // EAGER_MISSES)
        if self._repeats_here:  # the ground here fits, so there is no cause to look elsewhere
            doubts.wide, doubts.radii = False, 0

    def _reach_m(self, state: Witnesses, guide: Estimate) -> float:
        """How far from the guide the aircraft can be. A receiver is not trusted for that until the map has agreed."""
        doubted_s = 0.0 if self.fixed_s is None else max(0.0, guide.time_s - self.fixed_s - DOUBT_AFTER_S)
        unchecked = state.camera_only if self.fixed_s is None and state.camera_only else guide
        return max(2.5 * unchecked.sigma(POSITION), self._reachable_m) + DOUBT_M_S * doubted_s

    def _missed(self, reason: str, look: Look) -> None:
        self._fixed_run = None
        self._misses += 1
        if not (look.wide or look.rung):
            self._repeats_here = reason == Reason.AMBIGUOUS
            self.reason = reason
        elif self.reason == "":
            self.reason = reason
        if self.candidate:
            misses = self.candidate.misses + 1
            self.candidate = replace(self.candidate, misses=misses) if misses < CANDIDATE_MISSES else None

    def _judged(self, state: Witnesses, found: Found, search: Search, run: Run) -> Witnesses:
        span_m = run.span * found.fix.scale
        guide = state.guide(SURE_SPANS * span_m)
        admitted = guide.admits(found.fix)
        if admitted and self.fixed_s is not None and guide.sigma(POSITION) < SURE_SPANS * span_m:
            return self._believed(state, found, run)
        self._fixed_run = None
        if self.candidate and self.candidate.estimate.admits(found.fix):
            self.candidate = _joined(self.candidate, found, run)
        elif admitted or self._within_reach(guide, found.fix, search.reachable_m):
            jumps = self.fixed_s is not None and not admitted
            self.candidate = Candidate(
                guide.matched(found.fix), found, run, found.margin_nats, jumps, min(run.frames, 2)
            )
        else:
            self._missed("unreachable", Look())
            return state
        if self.candidate.convincing:
            return self._believed(state, found, run)
        self.reason = "unconfirmed"
        return state

    @staticmethod
    def _within_reach(guide: Estimate, fix: MapFix, reachable_m: float) -> bool:
        if guide.origin is None:
            return True
        matched = guide.placed(fix.lon, fix.lat, 1e4).matched(fix)
        moved_m = guide.offset_m(*matched.lon_lat(matched.vector(POSITION))) - guide.vector(POSITION)
        return abs(moved_m) < reachable_m + 4 * matched.sigma(POSITION)

    def _believed(self, state: Witnesses, found: Found, run: Run) -> Witnesses:
        if self.candidate and self.candidate.jumps and self.candidate.found is found:
            self.jumps += 1
        fix = found.fix
        if self._last and self.holds(run):  # the same ground gives the same error again
            times = 1 / math.sqrt(max(_novelty(self._last, found), 0.25))
            fix = replace(
                fix,
                sigma_m=fix.sigma_m * times,
                direction_sigma_rad=fix.direction_sigma_rad * times,
                scale_error=fix.scale_error * times,
            )
        self._last, self._fixed_run, self.fixed_s = found, run, run.time_s
        self.candidate, self.reason, self._cut = None, "", False
        self._looks, self._misses, self._reachable_m, self._repeats_here = looks(self._doubts), 0, 0.0, False
        return state.each(lambda estimate: estimate.matched(fix))


def _joined(candidate: Candidate, found: Found, run: Run) -> Candidate:
    nats = candidate.nats + _novelty(candidate.found, found) * (found.margin_nats + PASS_NATS)
    return replace(
        candidate,
        estimate=candidate.estimate.matched(found.fix),
        found=found,
        run=run,
        nats=max(nats, found.margin_nats - NARROW_SEARCH_NATS),
        frames=candidate.frames if run is candidate.run else candidate.frames + 1,
        misses=0,
    )


def _novelty(earlier: Found, later: Found) -> float:
    """About what share of the later mosaic's ground the earlier one did not show."""
    reaches_m = earlier.reach * earlier.fix.scale, later.reach * later.fix.scale
    shared = max(0.0, 1 - earlier.fix.distance_m(later.fix) / (2 * reaches_m[1]))
    return 1 - shared * min(1.0, reaches_m[0] / reaches_m[1]) ** 2
