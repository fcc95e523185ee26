"""Running the searches, and deciding which of their matches correct the track.

A match that confirms a sure track is taken at once. Any other must lie where the aircraft can have got to, and is
only a hypothesis until it has gathered enough evidence.
"""

import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

from navmatch.core.results import Reason
from navmatch.locate.locator import Locator
from navmatch.tracking.estimator.bank import FilterBank
from navmatch.tracking.estimator.measurements import MapFix, admits, with_fix
from navmatch.tracking.estimator.state import POSITION, UNKNOWN_M, Estimate
from navmatch.tracking.fixes.hypothesis import Hypothesis
from navmatch.tracking.fixes.schedule import Schedule
from navmatch.tracking.fixes.search import Match, Search, search_map
from navmatch.tracking.fixes.settings import FIXES
from navmatch.tracking.fixes.widening import Scope
from navmatch.tracking.run import Run

LEAST_NOVELTY = 0.25  # even the same ground is seen a little differently each time


@dataclass(frozen=True, eq=False)
class Pending:
    run: Run
    search: Search
    answer: Future[Match | Reason]


@dataclass(frozen=True, eq=False)
class Believed:
    run: Run
    match: Match
    position: complex  # odometry's, when it was believed


class Corrector:
    def __init__(self, locator: Locator, background: bool, start_radius_m: float) -> None:
        self._locator = locator.without_camera()
        self._worker = ThreadPoolExecutor(1, "navmatch-search") if background else None
        self._start_radius_m = start_radius_m
        areas_m2 = (math.prod(plane.sheet.size) * plane.gsd_m**2 for plane in locator.reference.planes)
        self._map_side_m = math.sqrt(sum(areas_m2))
        self._pending: Pending | None = None
        self._hypothesis: Hypothesis | None = None
        self._believed: Believed | None = None  # while no search since has failed
        self.schedule = Schedule(None, None)
        self.reason = "searching"  # why there is no fix, while there is none
        self.jumps = 0

    def is_fixed(self, run: Run | None) -> bool:
        """Whether the latest search passed, not far back, and odometry has run unbroken since."""
        if run is None or self._believed is None or self._believed.run is not run:
            return False
        return abs(run.motion.position - self._believed.position) < FIXES.stale_spans * run.span

    def contradicts_prediction(self, run: Run | None) -> bool:
        """Whether the frames speak against it, though they do not yet make another track."""
        if self._hypothesis and self._hypothesis.jumps and self._hypothesis.frames > 1:
            return True
        return self.schedule.was_cut and self.schedule.misses > 0 and run is not None and run.frames > 1

    def carry(self, change: Callable[[Estimate], Estimate], run: Run) -> None:
        if hypothesis := self._hypothesis:
            frames = hypothesis.frames + 1 if run is hypothesis.run else hypothesis.frames
            self._hypothesis = replace(hypothesis, estimate=change(hypothesis.estimate), frames=frames)

    def saw_nothing(self, dt: float) -> None:
        self.schedule.flown_unseen(dt)
        self.schedule.start_again()
        self._hypothesis = None

    def corrected(self, bank: FilterBank, run: Run, deadline_ms: float | None) -> FilterBank:
        """Start a search if one is due, and take in whatever has been found."""
        if self._hypothesis and self._hypothesis.convincing and self._hypothesis.run is run:
            return self._believe(bank, self._hypothesis.match, run, self._hypothesis.jumps)
        if self._pending is None and self.schedule.is_due(run, self.is_fixed(run), self._hypothesis is not None):
            self._pending = self._start(bank, run, deadline_ms)
        pending = self._pending
        if pending is None or not pending.answer.done():
            return bank
        self._pending = None
        result = pending.answer.result()
        if pending.run is not run:  # its mosaic lay on ground that odometry has since lost
            return bank
        if isinstance(result, Match):
            return self._judge(bank, result, pending.search, run)
        if result is Reason.OUT_OF_TIME:
            self.schedule.ran_out_of_time(pending.search.scope)
            self.reason = str(result)
        else:
            self._miss(str(result), pending.search.scope)
        return bank

    def close(self) -> None:
        if self._worker:
            self._worker.shutdown(cancel_futures=True)

    def _start(self, bank: FilterBank, run: Run, deadline_ms: float | None) -> Pending:
        span_m = run.span * bank.flown.scale
        guide = bank.guide(FIXES.sure_spans * span_m)
        largest_m = FIXES.largest_radius_spans * span_m
        if self.schedule.fixed_s is None:
            largest_m = max(largest_m, self._start_radius_m + span_m)
        reachable_m = self.schedule.reachable_m(bank, guide)
        scope = Scope()
        if self._hypothesis is None:
            scope = self.schedule.next_scope(guide, reachable_m, largest_m, self._map_side_m)
        search = Search(
            pieces=tuple(run.pieces.kept),
            guide=self._hypothesis.estimate if self._hypothesis else guide,
            scope=scope,
            span=run.span,
            tilt_rad=run.tilt_rad,
            reachable_m=reachable_m,
            largest_radius_m=largest_m,
            sliced=self._worker is None,
            deadline_ms=None if self._worker else deadline_ms,
        )
        self.schedule.started(run)
        if self._worker:
            return Pending(run, search, self._worker.submit(search_map, self._locator, search))
        answer: Future[Match | Reason] = Future()
        answer.set_result(search_map(self._locator, search))
        return Pending(run, search, answer)

    def _miss(self, reason: str, scope: Scope) -> None:
        self.schedule.missed(reason, scope)
        self._believed = None
        self._hypothesis = self._hypothesis.missed() if self._hypothesis else None
        if scope.as_expected:
            self.reason = reason

    def _judge(self, bank: FilterBank, match: Match, search: Search, run: Run) -> FilterBank:
        sure_m = FIXES.sure_spans * run.span * match.fix.scale
        guide = bank.guide(sure_m)
        admitted = admits(guide, match.fix)
        has_track = self.schedule.fixed_s is not None
        # Frames too far apart for odometry leave a track unsure, but each strong match then confirms the last.
        follows_a_fix = self._believed is not None and self._believed.run.is_sparse
        strong = follows_a_fix and match.margin_nats >= FIXES.begin_nats
        if admitted and has_track and (guide.sigma(POSITION) < sure_m or strong):
            return self._believe(bank, match, run, jumps=False)

        if self._hypothesis and admits(self._hypothesis.estimate, match.fix):
            hypothesis = self._hypothesis.joined(match, run)
        elif admitted or _distance_m(guide, match.fix) < search.reachable_m:
            jumps = has_track and not admitted
            hypothesis = Hypothesis(
                with_fix(guide, match.fix), match, run, match.margin_nats, jumps, min(run.frames, 2)
            )
        else:
            self._miss("unreachable", Scope())
            return bank
        if hypothesis.convincing:
            return self._believe(bank, match, run, hypothesis.jumps)
        self._hypothesis = hypothesis
        self._believed = None
        self.reason = "unconfirmed"
        return bank

    def _believe(self, bank: FilterBank, match: Match, run: Run, jumps: bool) -> FilterBank:
        fix = match.fix
        if self._believed and self._believed.run is run:  # the same ground gives the same error again
            fix = fix.weakened(1 / math.sqrt(max(match.novelty(self._believed.match), LEAST_NOVELTY)))
        if jumps:
            self.jumps += 1
        self._believed = Believed(run, match, run.motion.position)
        self._hypothesis = None
        self.schedule = Schedule(run.time_s, run.pieces.kept[-1])
        self.reason = "searching"
        return bank.with_fix(fix)


def _distance_m(guide: Estimate, fix: MapFix) -> float:
    """The least by which the fix would move the aircraft."""
    if guide.origin is None:
        return 0.0
    moved = with_fix(guide.placed(fix.lon, fix.lat, UNKNOWN_M), fix)
    way_m = guide.offset_m(*moved.lon_lat(moved.vector(POSITION))) - guide.vector(POSITION)
    return abs(way_m) - 4 * moved.sigma(POSITION)
