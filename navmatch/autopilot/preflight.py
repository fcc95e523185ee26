"""What an autopilot says of itself, and what must change before it takes navmatch's positions."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from navmatch.autopilot.link import HEARTBEAT_WAIT_S, OPTIONAL_HZ, Link
from navmatch.autopilot.outputs import Finding, Output
from navmatch.autopilot.pairing import describe, pair
from navmatch.autopilot.vehicle import GIMBAL
from navmatch.core.errors import InputError

ROUNDS = 5
ROUND_S = 0.3
MAX_ROUND_TRIP_S = 0.2  # half of it is the delay of a position, and PX4 drops one that is 200 ms old
MAX_CLOCK_ERROR_S = 5.0


@dataclass(frozen=True)
class Preflight:
    facts: dict[str, str]
    findings: list[Finding]

    @property
    def is_ready(self) -> bool:
        return all(finding.severity == "note" for finding in self.findings)


def preflight(link: Link, kind: str) -> Preflight:
    """The link should be passive: each stream is asked for a message at a time, so that no rate is changed."""
    if not link.connect():
        raise InputError(f"{link.address}: no autopilot's heartbeat came within {HEARTBEAT_WAIT_S:g} s")
    for _ in range(ROUNDS):
        link.ping()
        for name in (*link.streams_hz, *OPTIONAL_HZ, "SYSTEM_TIME"):
            link.request(name)
        link.listen(link.now_s() + ROUND_S)
    facts = {"Autopilot": f"{describe(link.vehicle)}, system {link.vehicle.system}"}
    findings = []
    try:
        kind, output = pair(link.vehicle, kind)
    except InputError as error:
        findings.append(Finding("change", f"{error}."))
    else:
        facts["Output"] = f"{kind} ({output.message_name})"
        findings += [*output.findings(), *_start_findings(link, output)]
    return Preflight(facts | _facts(link), [*findings, *_link_findings(link)])


def _facts(link: Link) -> dict[str, str]:
    vehicle = link.vehicle
    reading = vehicle.receivers.reading_at(link.now_s())
    facts = {
        "Streams": ", ".join(name for name in (*link.streams_hz, *OPTIONAL_HZ) if vehicle.counts[name]) or "none",
        "Receiver": f"healthy, {reading.gnss.sigma_m:.1f} m" if reading else "none is healthy",
        "Origin": f"{vehicle.origin.lat:.6f}, {vehicle.origin.lon:.6f}" if vehicle.origin else "none yet",
        "Estimator": "not heard",
        "Round trip": f"{1000 * statistics.median(link.round_trips_s):.0f} ms" if link.round_trips_s else "no answer",
        "Clock": "not set",
    }
    if vehicle.clock_ahead_s is not None:
        facts["Clock"] = f"{abs(vehicle.clock_ahead_s):.1f} s from this computer's"
    if vehicle.estimator:
        facts["Estimator"] = "has a position" if vehicle.estimator.has_position else "has no position"
    return facts


def _start_findings(link: Link, output: Output) -> Iterator[Finding]:
    if link.vehicle.receivers.reading_at(link.now_s()):
        return
    text = "With no GNSS, give the take-off point with --near and a small --radius"
    if output.needs_altitude or output.needs_origin:
        text += ", and its altitude with --takeoff-elevation"
    yield Finding("note", f"{text}.")


def _link_findings(link: Link) -> Iterator[Finding]:
    vehicle = link.vehicle
    if not vehicle.parameters:
        yield Finding("change", "No parameter could be read, so none is checked. Does the link work both ways?")
    for name in link.streams_hz:
        if not vehicle.counts[name]:
            needless = name == "GPS_RAW_INT"  # an aircraft may have no receiver
            yield Finding("note" if needless else "change", f"{name} did not come when it was asked for.")
    if link.round_trips_s and statistics.median(link.round_trips_s) > MAX_ROUND_TRIP_S:
        yield Finding("change", "The link is too slow for positions to arrive in time. Use a cable, or a higher speed.")
    if abs(vehicle.clock_ahead_s or 0) > MAX_CLOCK_ERROR_S:
        yield Finding("note", "Set this computer's clock: it dates the track, and an autopilot with no GNSS takes it.")
    if vehicle.counts[GIMBAL]:
        yield Finding(
            "note", "The camera is taken to be on the gimbal that the link reports; if not, give --fixed-camera."
        )
