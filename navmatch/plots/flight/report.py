"""From a flight's review to its page."""

from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from navmatch.core.errors import InputError
from navmatch.core.types import Array
from navmatch.flight.history import FIXED, GNSS_STATES
from navmatch.io.output import write_text
from navmatch.maps.plane import Plane
from navmatch.metrics.causes import CAUSES
from navmatch.metrics.diagnosis import Diagnosis
from navmatch.metrics.review import Review
from navmatch.metrics.track import durations_s, runs, score_track
from navmatch.plots.figures import plane_under
from navmatch.plots.flight.facts import facts, learnt_facts
from navmatch.plots.flight.pictures import comparison, overview
from navmatch.plots.flight.samples import samples

LISTED_STRETCHES = 8  # of each cause; the longest
JOINED_S = 2.0
EPOCH_FROM_S = 1e6  # a clock that reads more than this at the first frame is shown from that frame
TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
)


@dataclass(frozen=True)
class Stretch:
    """`middle` is the index of the frame that the page turns to."""

    start_s: float
    end_s: float
    middle: int


@dataclass(frozen=True)
class Stretches:
    """The longest few, in order of time."""

    listed: list[Stretch]
    shorter: int


@dataclass(frozen=True)
class Disagreement:
    """Where the receiver was not believed."""

    stretches: Stretches
    total_s: float
    worst_m: float


def write_report(path: str | PathLike[str], review: Review) -> None:
    """Write one HTML page with everything in it: the track on the map, its errors, and why fixes were missed."""
    rows = review.history.rows()
    if not len(rows):
        raise InputError(f"{path}: there is nothing to report, since no frame was tracked")
    truth = _truth(review, rows)
    plane = _plane(review, rows, truth)
    diagnosis = Diagnosis(review, rows, plane)
    origin_s = float(rows["time_s"][0]) if rows["time_s"][0] > EPOCH_FROM_S else 0.0
    shown_times_s = rows["time_s"] - origin_s
    duration_s = float(durations_s(rows["time_s"], np.array([[0, len(rows)]]))[0])
    whole = score_track(rows["time_s"], rows["state"] == FIXED, rows["lon_lat"], rows["cov_en_m2"], truth)
    score = review.score()
    data = _page_data(review, rows, truth, plane, diagnosis) | {"origin_s": origin_s, "duration_s": duration_s}
    page = TEMPLATES.get_template("page.html").render(
        name=_title(review),
        data=data,
        whole=whole,
        score=score,
        truth_name=review.truth_name(),
        scored_from_s=float(shown_times_s[review.scored(rows)][0]) if score and score.frames < len(rows) else None,
        findings=[(finding, _stretches(finding.spans, shown_times_s)) for finding in diagnosis.findings()],
        why_no_fix=review.why_no_fix,
        used_gnss=bool(rows["gnss"].any()),
        disagreement=_disagreement(rows, shown_times_s),
        learnt=learnt_facts(review.session),
        facts=facts(review, rows, plane, diagnosis.footprint, origin_s),
    )
    write_text(Path(path), page)


def _title(review: Review) -> str:
    """A stream's address may hold a password."""
    footage = review.session.footage
    return "A live flight" if footage is None or footage.live else Path(footage.name).absolute().name


def _truth(review: Review, rows: Array) -> Array:
    """A receiver that the tracker is using is no truth, and the page shows it as the receiver."""
    if review.truth:
        return review.true_lon_lat(rows)
    return np.where(review.scored(rows)[:, None], review.true_lon_lat(rows), np.nan)


def _plane(review: Review, rows: Array, truth: Array) -> Plane:
    reference = review.session.locator.reference
    for lon_lat in (rows["lon_lat"], truth):
        known = lon_lat[np.isfinite(lon_lat[:, 0])]
        if len(known):
            return plane_under(reference, known[len(known) // 2])
    return reference.planes[0]


def _page_data(review: Review, rows: Array, truth: Array, plane: Plane, diagnosis: Diagnosis) -> dict[str, Any]:
    locator = review.session.locator
    columns = samples(rows, truth, diagnosis.causes, plane)
    points_m = np.array([point for point in columns["track"] + columns["truth"] if point], float).reshape(-1, 2)
    true_lon_lat = review.true_lon_lat(rows)  # a receiver in use is good enough to find the place
    moments = [
        {"index": moment.index, "time_s": moment.point.time_s}
        | asdict(comparison(moment, locator.camera, plane, true_lon_lat[moment.index]))
        for moment in review.history.moments()
    ]
    return {
        "samples": columns,
        "moments": moments,
        "overview": asdict(overview(plane, points_m)),
        "causes": [cause.title for cause in CAUSES.values()],
        "gnss_until_s": review.session.gps_until_s if np.isfinite(review.session.gps_until_s) else None,
    }


def _stretches(spans: Array, times_s: Array) -> Stretches:
    """Runs of frames that lie close together are one stretch to a reader."""
    apart = times_s[spans[1:, 0]] - times_s[spans[:-1, 1]] > JOINED_S
    firsts = spans[np.append(True, apart), 0]
    joined = np.column_stack([firsts, spans[np.append(apart, True), 1]])
    lengths_s = durations_s(times_s, joined)
    longest = np.sort(np.argsort(-lengths_s, kind="stable")[:LISTED_STRETCHES])
    listed = []
    for (first, end), length_s in zip(joined[longest].tolist(), lengths_s[longest].tolist(), strict=True):
        # The run at the stretch's middle, since the very middle may fall between two runs.
        run = spans[np.searchsorted(spans[:, 0], (first + end) // 2, side="right") - 1]
        listed.append(Stretch(float(times_s[first]), float(times_s[first]) + length_s, int(run.sum()) // 2))
    return Stretches(listed, len(joined) - len(listed))


def _disagreement(rows: Array, times_s: Array) -> Disagreement | None:
    rejected = rows["gnss"] == GNSS_STATES.index("rejected")
    if not rejected.any():
        return None
    spans = runs(rejected)
    worst_m = float(np.nan_to_num(rows["gnss_miss_m"][rejected]).max())
    return Disagreement(_stretches(spans, times_s), float(durations_s(times_s, spans).sum()), worst_m)
