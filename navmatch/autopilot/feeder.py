"""The steady beat of positions to one autopilot, and what must be in place before they can be sent."""

import logging
import math
from dataclasses import replace

from navmatch.autopilot.dialect import degrees_e7, mavlink
from navmatch.autopilot.feed import Feed, Report
from navmatch.autopilot.link import HEARTBEAT_WAIT_S, Link
from navmatch.autopilot.outputs import Output, microseconds
from navmatch.autopilot.pairing import describe, pair
from navmatch.autopilot.summary import FeedSummary
from navmatch.autopilot.vehicle import Vehicle
from navmatch.autopilot.watch import Trouble, Watch
from navmatch.core.errors import InputError

PERIOD_S = 0.1  # PX4 starts on vision only with gaps under 200 ms, and ArduPilot wants a receiver's mean under 215
ORIGIN_WAIT_S = 2.0  # for the autopilot to say that it has one already
OWN_ORIGIN_WAIT_S = 12.0  # for it to take one from its receiver
ASK_FOR_ALTITUDE = "give the take-off point's altitude above sea level with --takeoff-elevation"
NO_ALTITUDE = Trouble("no altitude, so no position sent", f"positions are held back: {ASK_FOR_ALTITUDE}", 2.0)
NO_ORIGIN = Trouble("no origin, so no position sent", "positions are held back: the autopilot has no origin", 15.0)

log = logging.getLogger(__name__)


class Feeder:
    """One thread calls `step` over and over; any other may give points to `feed`. A `kind` of None only listens."""

    def __init__(self, link: Link, kind: str | None, takeoff_altitude_m: float | None = None) -> None:
        self.feed = Feed()
        self._link = link
        self._kind = kind
        self._takeoff_altitude_m = takeoff_altitude_m
        self._watch = Watch(link)
        self._output: Output | None = None
        self._paired: Vehicle | None = None
        self._refusal: str | None = None
        self._unmet: str | None = None
        self._paired_s = math.inf
        self._origin_due_s = -math.inf
        self._receiver_altitude_m: float | None = None
        self._due_s = -math.inf

    def connect(self) -> None:
        """Raises InputError where feeding would be of no use, or would do harm."""
        is_heard = self._link.connect()
        if self._kind is None:
            return
        if not is_heard and self._kind == "auto":
            raise InputError(
                f"{self._link.address}: no autopilot's heartbeat came within {HEARTBEAT_WAIT_S:g} s;"
                " check the address, or name the output and navmatch will wait for it"
            )
        self._pair()

    def step(self) -> None:
        """Listens until the next position is due, and sends it."""
        link = self._link
        link.listen(self._due_s)
        # After a stall the beat starts afresh, since ArduPilot drops a message that follows another within 50 ms.
        self._due_s = max(self._due_s + PERIOD_S, link.now_s() + 0.6 * PERIOD_S)
        if self._kind is not None and link.surveyed and link.vehicle is not self._paired:
            self._pair_in_flight()
        if self._output and self._output.vehicle is link.vehicle:
            self._send(self._output)
        self._watch.check_streams()
        self._watch.check_agreement(self.feed.latest)

    def finish(self) -> None:
        if self._output:
            self._send_loss(self._output)

    def summary(self) -> FeedSummary:
        if self._refusal:
            return FeedSummary("the feed was stopped", self._refusal)
        if self._output:
            return self._watch.summary(self._output, self._unmet)
        attitudes = self._link.vehicle.counts["ATTITUDE"]
        failure = None if attitudes else f"{self._link.address}: no attitude came from an autopilot"
        return FeedSummary(f"{attitudes} attitudes heard from {describe(self._link.vehicle)}", failure)

    def _pair(self) -> None:
        assert self._kind is not None
        vehicle = self._link.vehicle
        self._paired = vehicle
        self._output = None
        try:
            _, output = pair(vehicle, self._kind)
        except InputError as error:
            raise InputError(f"{self._link.address}: {error}") from None
        findings = list(output.findings())
        unsafe = [finding.text for finding in findings if finding.severity == "unsafe"]
        if unsafe:
            raise InputError(f"{self._link.address}: {describe(vehicle)} is not safe to feed. {' '.join(unsafe)}")
        self._unmet = " ".join(finding.text for finding in findings if finding.severity == "change") or None
        if self._unmet:
            log.warning("%s is not set to use the positions. %s", describe(vehicle), self._unmet)
            self._link.tell_pilot(mavlink.MAV_SEVERITY_WARNING, "wrong parameters; run preflight")
        log.info("%s: feeding %s with %s", self._link.address, describe(vehicle), output.message_name)
        self._output = output
        self._refusal = None
        self._paired_s = self._link.now_s()

    def _pair_in_flight(self) -> None:
        """The autopilot came late, or has rebooted and may have other settings."""
        try:
            self._pair()
        except InputError as error:
            self._refusal = str(error)
            log.warning("%s", error)
            self._link.tell_pilot(mavlink.MAV_SEVERITY_ERROR, "not feeding; run preflight")

    def _send(self, output: Output) -> None:
        report = self.feed.report(self._link.now_s(), output.lag_s)
        if report is None:
            self._send_loss(output)
            self._watch.note_loss()
            return
        report = replace(report, altitude_m=self._altitude_m(report))
        obstacle = None
        if output.needs_origin and output.vehicle.origin is None:
            obstacle = self._seek_origin(report)
        elif output.needs_altitude and report.altitude_m is None:
            obstacle = NO_ALTITUDE
        if obstacle:
            self._send_loss(output)
            self._watch.note_withheld(obstacle)
            return
        for message in output.encode(report):
            self._link.send(message)
        self._watch.note_sent(report, output)

    def _send_loss(self, output: Output) -> None:
        for message in output.encode_loss(self._link.now_s(), self._watch.last_report):
            self._link.send(message)

    def _altitude_m(self, report: Report) -> float | None:
        """Above sea level, from the best source. A receiver comes first, so that there is no step when it goes."""
        vehicle = self._link.vehicle
        if reading := vehicle.receivers.reading_at(report.time_s):
            self._receiver_altitude_m = reading.altitude_m
            return reading.altitude_m
        if vehicle.surveyed_takeoff_m is not None:
            return vehicle.surveyed_takeoff_m + self._above_takeoff_m(report)
        if report.altitude_m is not None:
            return report.altitude_m
        origin_m = vehicle.origin.altitude_m if vehicle.origin else None
        for takeoff_m in (self._takeoff_altitude_m, vehicle.believed_takeoff_m, origin_m):
            if takeoff_m is not None:
                return takeoff_m + self._above_takeoff_m(report)
        return self._receiver_altitude_m

    def _above_takeoff_m(self, report: Report) -> float:
        above_takeoff_m = self._link.vehicle.above_takeoff_at(report.time_s)
        return (report.height_m or 0.0) if above_takeoff_m is None else above_takeoff_m

    def _seek_origin(self, report: Report) -> Trouble:
        """Offers the present position, at the height of take-off, to an autopilot that gets no origin otherwise."""
        vehicle = self._link.vehicle
        has_receiver = vehicle.receivers.reading_at(report.sent_s) is not None
        is_located = vehicle.estimator is not None and vehicle.estimator.has_position
        # PX4 would move an origin that it has, so any sign of one earns it more time to answer.
        wait_s = OWN_ORIGIN_WAIT_S if has_receiver or is_located else ORIGIN_WAIT_S
        if vehicle.autopilot is None or report.sent_s < self._paired_s + wait_s:
            return NO_ORIGIN
        if report.altitude_m is None:
            return NO_ALTITUDE
        if report.sent_s >= self._origin_due_s:
            self._origin_due_s = report.sent_s + ORIGIN_WAIT_S
            altitude_mm = round(1000 * (report.altitude_m - self._above_takeoff_m(report)))
            place = degrees_e7(report.lat), degrees_e7(report.lon), altitude_mm
            self._link.send(
                mavlink.MAVLink_set_gps_global_origin_message(vehicle.system, *place, microseconds(report.sent_s))
            )
            self._link.request("GPS_GLOBAL_ORIGIN")
        return NO_ORIGIN
