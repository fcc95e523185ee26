"""When the map is searched next, and where the aircraft can have got to since the last fix."""

import math

from navmatch.core.results import Reason
from navmatch.tracking.estimator.bank import FilterBank
from navmatch.tracking.estimator.state import POSITION, Estimate
from navmatch.tracking.fixes.settings import FIXES
from navmatch.tracking.fixes.widening import Scope, Uncertainty, scopes
from navmatch.tracking.mosaic.keyframes import Piece
from navmatch.tracking.run import Run


class Schedule:
    """It lasts from one fix, at `fixed_s`, to the next. Before the first, `fixed_s` is None."""

    def __init__(self, fixed_s: float | None, searched: Piece | None) -> None:
        self.fixed_s = fixed_s
        self.misses = 0
        self.was_cut = False
        self._searched_s = -math.inf if fixed_s is None else fixed_s
        self._searched = searched
        self._uncertainty = Uncertainty()
        self._scopes = scopes(self._uncertainty)
        self._unfinished: Scope | None = None
        self._unseen_m = 0.0
        self._ground_repeats = False

    def is_due(self, run: Run, fixed: bool, confirming: bool) -> bool:
        waited_s = run.time_s - self._searched_s
        unchanged = run.pieces.kept[-1] is self._searched
        if fixed and self._searched:
            way = math.dist(self._searched.position, run.odometry.pose.position)
            return not unchanged and (waited_s >= FIXES.routine_s or way > FIXES.routine_spans * run.span)
        if confirming and unchanged:  # the same mosaic would add no evidence
            return waited_s >= FIXES.routine_s
        return waited_s >= (FIXES.eager_s if self.misses < FIXES.eager_misses else FIXES.patient_s)

    def reachable_m(self, bank: FilterBank, guide: Estimate) -> float:
        """How far from the guide the aircraft can be. A receiver is not trusted for that until the map has agreed."""
        if self.fixed_s is None:
            return max(2.5 * (bank.camera_only or guide).sigma(POSITION), self._unseen_m)
        doubted_s = max(0.0, guide.time_s - self.fixed_s - FIXES.doubt_after_s)
        return max(2.5 * guide.sigma(POSITION), self._unseen_m) + FIXES.doubt_m_s * doubted_s

    def next_scope(self, guide: Estimate, reachable_m: float, largest_m: float, map_side_m: float) -> Scope:
        uncertainty = self._uncertainty
        uncertainty.scale_steps = round(math.log(1 + 1.5 * guide.scale_error) / math.log(FIXES.scale_step) + 0.2)
        uncertainty.wide = reachable_m > 3 * guide.sigma(POSITION)
        uncertainty.radii = 0 if guide.origin is None else reachable_m / largest_m
        if self.fixed_s is None:  # a compass may be wrong, and a height may be of another kind
            uncertainty.wide = uncertainty.wide or guide.oriented
            uncertainty.scale_steps = max(uncertainty.scale_steps, self.misses // FIXES.eager_misses)
        if self._ground_repeats:  # the ground here fits, so there is no cause to look elsewhere
            uncertainty.wide = False
            uncertainty.radii = 0
        uncertainty.past_the_map = self.fixed_s is not None and uncertainty.radii > 1 and reachable_m > map_side_m
        scope, self._unfinished = self._unfinished, None
        return scope or next(self._scopes)

    def started(self, run: Run) -> None:
        self._searched_s = run.time_s
        self._searched = run.pieces.kept[-1]

    def ran_out_of_time(self, scope: Scope) -> None:
        """The work on the map is kept, so the same search will get further."""
        self._unfinished = scope if scope.scale_steps == 0 else None
        self._searched_s = -math.inf
        self._searched = None

    def missed(self, reason: str, scope: Scope) -> None:
        self.misses += 1
        if scope.as_expected:
            self._ground_repeats = reason == Reason.AMBIGUOUS

    def flown_unseen(self, dt: float) -> None:
        self._unseen_m += FIXES.fastest_m_s * dt

    def start_again(self) -> None:
        """After frames that showed nothing, the expected place is the most likely again."""
        self._scopes = scopes(self._uncertainty)
        self.misses = 0

    def cut(self, span_m: float) -> None:
        """One clear frame had nothing in common with the one before."""
        self._unseen_m = max(self._unseen_m, FIXES.cut_spans * span_m)
        self.was_cut = True
