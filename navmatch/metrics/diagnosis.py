"""Put each frame that had no fix down to a cause, from the tracker's reason, the frame, the map and the telemetry."""

import math
from dataclasses import asdict, dataclass

import numpy as np

from navmatch.core.geo import offsets_m
from navmatch.core.priors import Prior
from navmatch.core.types import Array
from navmatch.flight.history import FIXED, LOST
from navmatch.locate import survey
from navmatch.locate.footprint import ENOUGH_SPAN_PX, Footprint
from navmatch.maps.plane import Plane
from navmatch.metrics.causes import CAUSES, Cause
from navmatch.metrics.review import Review
from navmatch.metrics.track import durations_s, runs
from navmatch.pose.level import TooSteepError

NAMES = tuple(CAUSES)
NO_CAUSE = -1
BY_REASON = {
    "no_frame": "no_frame",
    "frozen": "frozen",
    "too_steep": "too_steep",
    "no_texture": "blank",
    "ambiguous": "repeating",
    "outside_priors": "contradicted",
    "map_too_coarse": "too_low",
    "out_of_time": "out_of_time",
    "unreachable": "unreachable",
    "unconfirmed": "waiting",
    "searching": "waiting",
}  # any other reason says only that the frame was not recognised
DARK, BRIGHT = 0.12, 0.7  # a frame's mean, from 0 to 1
OBLIQUE_DEG = 30
SELDOM_FIXED = 0.2  # a flight with a greater share of fixes shows that its camera's tilt does no harm
MAX_PROBES = 200  # places where the map is looked at


@dataclass(frozen=True)
class Finding:
    """One cause, and the runs of frames that it explains (N x 2: the first, and the one after the last)."""

    name: str
    cause: Cause
    spans: Array
    durations_s: Array
    lost_s: float  # of those, with no position at all


@dataclass(frozen=True)
class Circumstances:
    """The figures that the causes' texts name."""

    map_gsd_m: float
    tilt_deg: float
    start_miss_m: float
    enough_height: str


class Diagnosis:
    """`causes` has an index into `NAMES` for each of the review's rows, or `NO_CAUSE` for one that was fixed."""

    def __init__(self, review: Review, rows: Array, plane: Plane) -> None:
        self._review = review
        self._rows = rows
        self._plane = plane
        self._truth = review.true_lon_lat(rows)
        self.footprint = self._usual_footprint()
        self.causes = self._from_reasons()
        if review.session.locator.deadline_ms is None:
            self._blame(self._are("out_of_time"), "preparing")
        self._refine_blank_frames()
        self._refine_unrecognised_frames()
        self._extend_over_waits()

    def findings(self) -> list[Finding]:
        """The cause that cost the most time comes first."""
        times_s = self._rows["time_s"]
        figures = asdict(self._circumstances())
        found = []
        for index in np.unique(self.causes[self.causes != NO_CAUSE]).tolist():
            affected = self.causes == index
            spans = runs(affected)
            lost_s = float(durations_s(times_s, runs(affected & (self._rows["state"] == LOST))).sum())
            cause = CAUSES[NAMES[index]]
            cause = Cause(cause.title, cause.why.format(**figures), cause.remedy.format(**figures))
            found.append(Finding(NAMES[index], cause, spans, durations_s(times_s, spans), lost_s))
        return sorted(found, key=lambda finding: -finding.durations_s.sum())

    def _from_reasons(self) -> Array:
        names = [BY_REASON.get(reason or "searching", "changed") for reason in self._review.history.reasons]
        causes = np.array([NAMES.index(name) for name in names])[self._rows["reason"]]
        return np.where(self._rows["state"] == FIXED, NO_CAUSE, causes)

    def _are(self, *names: str) -> Array:
        return np.isin(self.causes, [NAMES.index(name) for name in names])

    def _blame(self, rows: Array, name: str) -> None:
        self.causes[rows] = NAMES.index(name)

    def _refine_blank_frames(self) -> None:
        brightness = self._rows["brightness"]
        self._blame(self._are("blank") & (brightness > BRIGHT), "cloud")
        self._blame(self._are("blank", "changed") & (brightness < DARK), "dark")

    def _refine_unrecognised_frames(self) -> None:
        """From the most certain cause to the least; each takes only the frames that are still unexplained."""
        fixed = self._rows["state"] == FIXED
        grades = self._map_grades(self._are("changed", "contradicted"))
        self._blame(grades == survey.GAP, "off_map")
        if self._start_miss_m() > (self._review.session.start.radius_m or math.inf):
            self._blame(self._are("changed", "contradicted") & (fixed.cumsum() == 0), "wrong_start")
        if self.footprint:
            spans_px = self._rows["height_m"] * self.footprint.span / self._plane.gsd_m
            self._blame(self._are("changed", "repeating", "preparing") & (spans_px < ENOUGH_SPAN_PX), "too_low")
        self._blame(self._are("changed") & (grades == survey.POOR), "plain_map")
        camera = self._review.session.locator.camera
        if fixed.mean() < SELDOM_FIXED and camera is None:
            self._blame(self._are("changed"), "no_camera")
        elif fixed.mean() < SELDOM_FIXED and camera and not any(camera.mount_deg[1:]):
            self._blame(self._are("changed") & np.isnan(self._rows["pitch_deg"]), "no_tilt")
        if self.footprint and self.footprint.tilt_deg > OBLIQUE_DEG:
            self._blame(self._are("changed"), "oblique")

    def _extend_over_waits(self) -> None:
        """The wait for a new match belongs to whatever lost the old one."""
        waiting = self._are("waiting")
        latest = np.maximum.accumulate(np.where(waiting, 0, np.arange(len(waiting))))
        earlier = self.causes[latest]
        self.causes = np.where(waiting & (earlier != NO_CAUSE), earlier, self.causes)

    def _usual_footprint(self) -> Footprint | None:
        camera = self._review.session.locator.camera
        if camera is None:
            return None
        pitch_deg, roll_deg = (_median(self._rows[name]) for name in ("pitch_deg", "roll_deg"))
        gimballed = bool(self._rows["gimballed"].mean() > 0.5)
        try:
            return Footprint.of(camera, Prior(pitch_deg=pitch_deg, roll_deg=roll_deg, gimballed=gimballed))
        except TooSteepError:
            return None

    def _map_grades(self, wanted: Array) -> Array:
        """How the map looks where the camera pointed, for the `wanted` rows that have a position; else OUTSIDE."""
        lon_lat = np.where(np.isfinite(self._truth), self._truth, self._rows["lon_lat"])
        indices = np.flatnonzero(wanted & np.isfinite(lon_lat[:, 0]))
        grades = np.full(len(wanted), survey.OUTSIDE)
        if indices.size:
            for group in np.array_split(indices, min(len(indices), MAX_PROBES)):
                middle = group[len(group) // 2]
                grades[group] = self._grade_seen(self._rows[middle], lon_lat[middle])
        return grades

    def _grade_seen(self, row: Array, lon_lat: Array) -> int:
        point_m = self._plane.points_m(lon_lat)
        if not np.isfinite(point_m).all():
            return survey.GAP
        span_m = survey.USUAL_SPAN_PX * self._plane.gsd_m
        height_m, heading = float(row["height_m"]), math.radians(row["camera_heading_deg"])
        if self.footprint and height_m > 0:
            span_m = max(height_m * self.footprint.span, ENOUGH_SPAN_PX * self._plane.gsd_m)
        if self.footprint and height_m > 0 and math.isfinite(heading):
            ahead, right = self.footprint.ahead, self.footprint.right
            east = ahead * math.sin(heading) + right * math.cos(heading)
            north = ahead * math.cos(heading) - right * math.sin(heading)
            point_m = point_m + height_m * np.array([east, -north])
        grade = survey.grade_at(self._plane, point_m, span_m)
        if grade == survey.GAP and len(self._review.session.locator.reference.planes) > 1:
            return self._grade_on_any_plane(self._plane.lon_lat(point_m), span_m)
        return grade

    def _grade_on_any_plane(self, lon_lat: Array, span_m: float) -> int:
        planes = self._review.session.locator.reference.planes
        points_m = (plane.points_m(lon_lat) for plane in planes)
        return max(
            survey.grade_at(plane, point_m, span_m) if np.isfinite(point_m).all() else survey.GAP
            for plane, point_m in zip(planes, points_m, strict=True)
        )

    def _start_miss_m(self) -> float:
        """NaN where there is no start, or no truth for the first frame."""
        start = self._review.session.start
        if start.lat is None:
            return math.nan
        return float(np.hypot(*offsets_m(np.array([start.lon, start.lat]), self._truth[0])))

    def _circumstances(self) -> Circumstances:
        gsd_m = self._plane.gsd_m
        enough_height = "Fly higher. "
        if self.footprint:
            enough_height = f"With this camera, fly at least {ENOUGH_SPAN_PX * gsd_m / self.footprint.span:.0f} m up. "
        tilt_deg = self.footprint.tilt_deg if self.footprint else math.nan
        return Circumstances(gsd_m, tilt_deg, self._start_miss_m(), enough_height)


def _median(values: Array) -> float | None:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if known.size else None
