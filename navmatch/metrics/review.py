"""A flight, kept as it goes by, and scored against a truth."""

import weakref
from functools import cached_property

import numpy as np

from navmatch.core.errors import InputError
from navmatch.core.types import Array
from navmatch.flight import clocks
from navmatch.flight.history import FIXED, History
from navmatch.flight.session import Session
from navmatch.io.telemetry import Telemetry
from navmatch.metrics.inquest import Inquest
from navmatch.metrics.track import TrackScore, score_track


class Review:
    """Make it before the session's first frame. Without a `truth`, the truth is the GPS that the session withholds.

    The frames that a report shows are kept only `with_frames`.
    """

    def __init__(self, session: Session, truth: Telemetry | None = None, *, with_frames: bool = True) -> None:
        if truth is not None and not truth.has_position:
            raise InputError(f"{truth.path}: holds no latitude and longitude, so it cannot be the truth")
        self.session = session
        self.truth = truth
        self._truth_offset_s = _truth_offset_s(truth, session) if truth else 0.0
        self.history = History(with_frames)
        weakref.finalize(self, self.history.close)
        session.watch(self.history.add)
        self._inquest = Inquest(session)
        session.watch(self._inquest.add)

    @cached_property
    def why_no_fix(self) -> str | None:
        """For a flight that has ended with no fix: the prior that was wrong, where a few more searches show one."""
        return self._inquest.finding()

    def true_lon_lat(self, rows: Array) -> Array:
        if self.truth:
            return self.truth.lon_lat_at(rows["time_s"] + self._truth_offset_s)
        return np.asarray(rows["gnss_lon_lat"])

    def scored(self, rows: Array) -> Array:
        """Which rows count. The frames before GPS was withheld do not, and a GPS that is in use is no truth."""
        withheld = rows["time_s"] >= self.session.gps_until_s
        if self.truth and not withheld.any():
            return np.ones(len(rows), bool)
        return np.asarray(withheld)

    def score(self) -> TrackScore | None:
        """None where no frame that counts has a truth."""
        rows = self.history.rows()
        rows = rows[self.scored(rows)]
        true_lon_lat = self.true_lon_lat(rows)
        if not np.isfinite(true_lon_lat).any():
            return None
        return score_track(rows["time_s"], rows["state"] == FIXED, rows["lon_lat"], rows["cov_en_m2"], true_lon_lat)

    def truth_name(self) -> str:
        if self.truth is None:
            return "the withheld GPS"
        return self.truth.path.name if self.truth.path else "the truth"

    def summary(self) -> list[str]:
        """The score as a few lines of text; none where there is no score."""
        score = self.score()
        if score is None:
            return []
        since = ""
        if score.frames < self.history.count:
            since = f" from {self.session.gps_until_s:.10g} s on"
        lines = [
            f"against {self.truth_name()}, over the {score.frames} frames{since}:",
            f"  placed       {score.placed_share:.0%} of frames, and {score.fixed_share:.0%} fixed on the map",
            f"  longest gap  {score.longest_gap_s:.1f} s with no position, {score.longest_unfixed_s:.1f} s with no fix",
        ]
        if score.compared:
            lines += [
                f"  error        median {score.median_m:.1f} m, 95th percentile {score.p95_m:.1f} m,"
                f" worst {score.worst_m:.1f} m",
                f"  95% ellipse  held the truth in {score.inside_share:.0%} of placed frames,"
                f" at a median sigma of {score.median_sigma_m:.1f} m",
            ]
        return lines


def _truth_offset_s(truth: Telemetry, session: Session) -> float:
    """A table is on the telemetry's clock, or else on the frames'. Any other log is tied to the frames by itself."""
    footage, telemetry = session.footage, session.telemetry
    if truth is telemetry or _in_one_file(truth, telemetry):
        return session.clock_offset_s
    if truth.shares_video_clock:
        return 0.0
    if footage is None or footage.live or (telemetry is None and session.clock_offset_s):
        return session.clock_offset_s
    if truth.row_times_s is not None and telemetry is not None:
        for offset_s in (session.clock_offset_s, 0.0):
            if clocks.overlaps(truth, footage, offset_s):
                return offset_s
    if truth.row_times_s is not None and clocks.overlaps(truth, footage, 0.0) and not clocks.outlasts(truth, footage):
        return 0.0
    return clocks.clock_offset_s(truth, footage)


def _in_one_file(truth: Telemetry, telemetry: object) -> bool:
    if not isinstance(telemetry, Telemetry) or truth.path is None or telemetry.path is None:
        return False
    return truth.path.samefile(telemetry.path)
