"""What a report says of how the flight was set up, and of what was learnt in it: a name and a value for each row."""

import math

import numpy as np

from navmatch.core.types import Array
from navmatch.flight.session import Session
from navmatch.io.rasters import public_name
from navmatch.io.telemetry import Telemetry
from navmatch.locate.footprint import Footprint
from navmatch.maps.plane import Plane
from navmatch.metrics.review import Review

Facts = list[tuple[str, str]]


def facts(review: Review, rows: Array, plane: Plane, footprint: Footprint | None, origin_s: float) -> Facts:
    """Files go by their names alone, since a report is passed around."""
    session = review.session
    listed = [("Frames", f"{len(rows):,}")]
    if session.footage:
        listed.append(("Frame size", "{} x {} px".format(*session.footage.size)))
    if session.skipped:
        listed.append(("Frames skipped to keep to real time", f"{session.skipped:,}"))
    if origin_s:
        listed.append(("Times on this page count from", f"{origin_s:.3f} s"))
    listed += [
        ("Map", public_name(session.locator.reference.path).name),
        ("Map resolution", f"{plane.gsd_m:.2g} m a pixel"),
    ]
    listed += [("Damage to the map", line) for line in session.locator.reference.damage]
    listed += _camera_facts(session, rows, plane, footprint)
    if isinstance(session.telemetry, Telemetry) and session.telemetry.path:
        listed.append(("Telemetry", session.telemetry.path.name))
        listed.append(("Its clock less the frames'", f"{session.clock_offset_s:.2f} s"))
        listed += [("Note on the telemetry", note) for note in session.telemetry.notes + session.telemetry.warnings]
    listed.append(("Median time for a frame", f"{np.median(rows['time_ms']):.0f} ms"))
    listed.append(("Longest time for a frame", f"{rows['time_ms'].max():.0f} ms"))
    return listed


def _camera_facts(session: Session, rows: Array, plane: Plane, footprint: Footprint | None) -> Facts:
    camera = session.locator.camera
    if camera is None:
        return [("Camera", "Unknown, so positions are of the ground at the frame's centre")]
    hfov_deg = 2 * math.degrees(math.atan(camera.size[0] / 2 / camera.matrix[0, 0]))
    listed = [("Camera", "A fisheye")] if camera.fisheye else [("Horizontal field of view", f"{hfov_deg:.0f}°")]
    if footprint is None:
        return listed
    listed.append(("Usual tilt from straight down", f"{footprint.tilt_deg:.0f}°"))
    heights_m = rows["height_m"][rows["height_m"] > 0]
    if heights_m.size:
        height_m = float(np.median(heights_m))
        listed.append(("Usual height", f"{height_m:.0f} m"))
        listed.append(("A frame's side at that height", f"{height_m * footprint.span / plane.gsd_m:.0f} map pixels"))
    return listed


def learnt_facts(session: Session) -> list[tuple[str, str, str]]:
    """A name, a value and its one sigma."""
    learnt = session.learnt
    if learnt is None:
        return []
    map_sigma = f"{learnt.map_sigma_m:.1f} m"
    mount_sigma = f"{learnt.mount_sigma_deg:.1f}°"
    return [
        ("The map's offset east", f"{_signed(learnt.map_east_m, 1)} m", map_sigma),
        ("The map's offset north", f"{_signed(learnt.map_north_m, 1)} m", map_sigma),
        ("Added to the focal length", f"{_signed(100 * (learnt.focal_factor - 1), 1)}%", f"{learnt.focal_sigma:.1%}"),
        ("Added to the pitch", f"{_signed(learnt.mount_pitch_deg, 1)}°", mount_sigma),
        ("Added to the roll", f"{_signed(learnt.mount_roll_deg, 1)}°", mount_sigma),
        ("GPS ahead of the frames", f"{_signed(learnt.clock_offset_s, 2)} s", f"{learnt.clock_sigma_s:.2f} s"),
    ]


def _signed(value: float, decimals: int) -> str:
    return f"{value:+.{decimals}f}" if round(value, decimals) else f"{0:.{decimals}f}"
