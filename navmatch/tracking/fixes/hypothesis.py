"""A match that is not yet believed. Odometry carries it along, and later matches add to its evidence."""

from dataclasses import dataclass, replace

from navmatch.tracking.estimator.measurements import with_fix
from navmatch.tracking.estimator.state import Estimate
from navmatch.tracking.fixes.search import Match
from navmatch.tracking.fixes.settings import FIXES
from navmatch.tracking.run import Run


@dataclass(frozen=True, eq=False)
class Hypothesis:
    estimate: Estimate
    match: Match  # the latest
    run: Run  # on whose ground that was found
    nats: float
    jumps: bool  # it contradicts a track
    frames: int  # that agree with it, by the map or by odometry
    matches: int = 1
    misses: int = 0

    @property
    def convincing(self) -> bool:
        if self.jumps:
            return self.nats >= FIXES.jump_nats and self.frames >= FIXES.jump_frames and self.matches > 1
        return self.nats >= FIXES.begin_nats and self.frames >= FIXES.begin_frames

    def joined(self, match: Match, run: Run) -> "Hypothesis":
        """Overlapping mosaics are not independent witnesses, so a match adds only for the ground that is new in it."""
        summed = self.nats + match.novelty(self.match) * (match.margin_nats + FIXES.pass_nats)
        return Hypothesis(
            estimate=with_fix(self.estimate, match.fix),
            match=match,
            run=run,
            nats=max(summed, match.margin_nats - FIXES.narrow_nats),
            jumps=self.jumps,
            frames=self.frames if run is self.run else self.frames + 1,
            matches=self.matches + 1,
        )

    def missed(self) -> "Hypothesis | None":
        misses = self.misses + 1
        return replace(self, misses=misses) if misses < FIXES.hypothesis_misses else None
