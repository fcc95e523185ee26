"""Which moment of a log goes with which frame."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing, suppress

from navmatch.core.errors import InputError
from navmatch.flight.footage import Footage
from navmatch.flight.sources import Frames, bag_of
from navmatch.flight.sources.frames import Shot
from navmatch.flight.turns import find_offset
from navmatch.io.telemetry import Telemetry
from navmatch.io.telemetry.series import MAX_GAP_S

YEAR_2001_S = 1e9  # later times are Unix time, which two devices can share
PROGRESS_S = 15.0
COURSE_LAG_S = 1.0  # by which a multirotor's course can trail its yaw

log = logging.getLogger(__name__)


def row_times_s(telemetry: Telemetry, offset_s: float) -> list[float]:
    """The times of a folder that has a frame for each row."""
    return [float(time_s) - offset_s for time_s in telemetry.times_s]


def covers(telemetry: Telemetry, footage: Footage, offset_s: float) -> bool:
    least_s, most_s = _possible_offsets_s(telemetry, footage)
    return least_s <= offset_s <= most_s


def overlaps(telemetry: Telemetry, footage: Footage, offset_s: float) -> bool:
    assert footage.times_s is not None
    starts_in_time = telemetry.times_s[0] <= footage.times_s[-1] + offset_s
    return bool(starts_in_time and footage.times_s[0] + offset_s <= telemetry.times_s[-1])


def outlasts(telemetry: Telemetry, footage: Footage) -> bool:
    least_s, most_s = _possible_offsets_s(telemetry, footage)
    return least_s <= most_s


def check_covers(telemetry: Telemetry, footage: Footage, offset_s: float) -> None:
    if footage.times_s is not None and not covers(telemetry, footage, offset_s):
        spans = _spans(telemetry, footage, offset_s)
        raise InputError(f"{telemetry.path}: does not cover the frames: {spans}; is --clock-offset right?")


def clock_offset_s(telemetry: Telemetry, footage: Footage, latency_s: float = 0.0) -> float:
    """The telemetry's time less the frames', where nobody has given it. How it was found is logged."""
    name = str(telemetry.path)
    bag = bag_of(footage.name)
    in_one_bag = bag and telemetry.path and bag[0].samefile(telemetry.path)
    if footage.times_s is None or telemetry.shares_video_clock or in_one_bag:
        return 0.0
    starts_apart_s = telemetry.times_s[0] - footage.times_s[0]
    ends_apart_s = telemetry.times_s[-1] - footage.times_s[-1]
    if max(abs(starts_apart_s), abs(ends_apart_s)) <= MAX_GAP_S:
        return 0.0
    if not outlasts(telemetry, footage):
        raise InputError(f"{name}: does not cover the frames, for it is shorter: {_spans(telemetry, footage, 0)}")

    stated_s = _stated_offset_s(telemetry, footage)
    turned_s = _offset_of_turns_s(telemetry, footage, stated_s, latency_s)
    if turned_s is not None:
        return turned_s
    if stated_s is None:
        raise InputError(
            f"{name}: has a clock of its own, and its turns do not show clearly when the frames were taken:"
            f" {_spans(telemetry, footage, 0)}; give --clock-offset"
        )
    log.info("%s: no clear turn ties it to the frames, so their times are trusted (--clock-offset %g)", name, stated_s)
    return stated_s


def _possible_offsets_s(telemetry: Telemetry, footage: Footage) -> tuple[float, float]:
    assert footage.times_s is not None
    least_s = telemetry.times_s[0] - footage.times_s[0] - MAX_GAP_S
    most_s = telemetry.times_s[-1] - footage.times_s[-1] + MAX_GAP_S
    return float(least_s), float(most_s)


def _stated_offset_s(telemetry: Telemetry, footage: Footage) -> float | None:
    """What the times themselves say. An autopilot's count from its boot says nothing of a camera's."""
    if footage.utc_offset_s is not None and telemetry.utc_offset_s is not None:
        offset_s = footage.utc_offset_s - telemetry.utc_offset_s
    elif telemetry.row_times_s is not None or telemetry.times_s[0] > YEAR_2001_S:
        offset_s = 0.0
    else:
        return None
    return offset_s if covers(telemetry, footage, offset_s) else None


def _offset_of_turns_s(
    telemetry: Telemetry, footage: Footage, stated_s: float | None, latency_s: float
) -> float | None:
    heading = telemetry.view_heading()
    series = heading or telemetry.course()
    if series is None:
        return None
    with closing(footage.reopened()) as frames:
        found = find_offset(_readable(frames), series.at_times, _possible_offsets_s(telemetry, footage))
    if found is None:
        return None
    offset_s = found.offset_s + latency_s  # the turns were timed by the frames' stamps, which come that much late
    if heading is None and stated_s is not None and abs(offset_s - stated_s) <= COURSE_LAG_S:
        offset_s = stated_s
    log.info(
        "%s: its clock is %.2f s ahead of the frames', by their turns, which its %s explains to %.0f%%;"
        " --clock-offset overrules that",
        telemetry.path,
        offset_s,
        "heading" if heading else "course",
        100 * found.explained,
    )
    return offset_s


def _readable(frames: Frames) -> Iterator[Shot]:
    """A video that is cut short still has turns; the flight reports the fault when it gets there."""
    due_s = time.monotonic() + PROGRESS_S
    with suppress(InputError):
        for shot in frames:
            if time.monotonic() > due_s:
                due_s = time.monotonic() + PROGRESS_S
                log.info(
                    "looking for turns that tie the log to the frames, at %.0f s; --clock-offset saves this", shot[0]
                )
            yield shot


def _spans(telemetry: Telemetry, footage: Footage, offset_s: float) -> str:
    assert footage.times_s is not None
    return (
        f"it runs from {telemetry.times_s[0]:.1f} to {telemetry.times_s[-1]:.1f} s,"
        f" and they from {footage.times_s[0] + offset_s:.1f} to {footage.times_s[-1] + offset_s:.1f} s"
    )
