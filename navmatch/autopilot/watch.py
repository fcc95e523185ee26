"""Whether the feed is doing its job: warnings in flight, and a summary after it."""

import logging
import math
from collections import Counter
from dataclasses import dataclass

from navmatch.autopilot.dialect import mavlink
from navmatch.autopilot.feed import Report
from navmatch.autopilot.link import Link
from navmatch.autopilot.outputs import Output
from navmatch.autopilot.pairing import FIRMWARES, describe
from navmatch.autopilot.summary import FeedSummary
from navmatch.autopilot.vehicle import Estimator
from navmatch.tracking.points import TrackPoint

SILENCE_S = 5.0
PATIENCE_S = 15.0  # ArduPilot looks at a receiver for 10 s before it uses it
REJECTION_S = 3.0
DEAD_RECKONING_S = 12.0  # an estimator keeps its position for up to 10 s without any source
MAX_FRAME_AGE_S = 2.0
REPEAT_S = 10.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trouble:
    """`brief` is for the ground station, which has room for 40 letters; `detail` is for the log."""

    brief: str
    detail: str
    after_s: float = 0.0  # how long it must last to be told
    severity: int = mavlink.MAV_SEVERITY_WARNING
    all_clear: str | None = None


class Alarms:
    """Tells of each trouble when it begins, though no oftener than every `REPEAT_S`. A critical one is repeated."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._since_s: dict[str, float] = {}
        self._told_s: dict[str, float] = {}
        self._standing: dict[str, Trouble] = {}

    def is_standing(self, key: str) -> bool:
        return key in self._standing

    def set(self, key: str, trouble: Trouble | None) -> None:
        now_s = self._link.now_s()
        if trouble is None:
            self._since_s.pop(key, None)
            ended = self._standing.pop(key, None)
            if ended and ended.all_clear:
                log.info("%s", ended.all_clear)
                self._link.tell_pilot(mavlink.MAV_SEVERITY_NOTICE, ended.all_clear)
            return
        has_lasted = now_s - self._since_s.setdefault(key, now_s) >= trouble.after_s
        if not has_lasted or now_s - self._told_s.get(key, -math.inf) < REPEAT_S:
            return
        is_new = key not in self._standing
        if is_new:
            log.warning("%s", trouble.detail)
            self._standing[key] = trouble
        if is_new or trouble.severity <= mavlink.MAV_SEVERITY_CRITICAL:
            self._link.tell_pilot(trouble.severity, trouble.brief)
            self._told_s[key] = now_s


class Watch:
    def __init__(self, link: Link) -> None:
        self.last_report: Report | None = None
        self._link = link
        self._alarms = Alarms(link)
        self._started_s = link.now_s()
        self._last_tick_s: float | None = None
        self._obstacle: str | None = None
        self._hint: str | None = None
        self._longest_gap_s = 0.0
        self._oldest_frame_s = 0.0
        # Of positions: sent; "judged" while the estimator's status came; "located" while it had a position; "needed"
        # when no receiver could account for one; "used" when both.
        self._counts: Counter[str] = Counter()

    def check_streams(self) -> None:
        link = self._link
        now_s = link.now_s()
        heard_s = link.vehicle.heard_s
        if now_s - max(heard_s.values(), default=self._started_s) > SILENCE_S:
            detail = f"{link.address}: nothing is heard from the autopilot"
            self._alarms.set("link", Trouble("autopilot not heard", detail, all_clear="autopilot heard again"))
            return
        self._alarms.set("link", None)
        for name in link.streams_hz if heard_s else ():
            trouble = None
            last_s = max(heard_s.get(each, -math.inf) for each in _with_stand_ins(name))
            if now_s - last_s > SILENCE_S / 2:
                what = "has stopped" if last_s > -math.inf else "never came"
                trouble = Trouble(f"no {name}", f"{link.address}: {name} {what}", after_s=SILENCE_S)
            self._alarms.set(name, trouble)

    def check_agreement(self, point: TrackPoint | None) -> None:
        """An alarm stands while the receiver is being checked again."""
        if point is None or point.gnss == "checking":
            return
        trouble = None
        if point.gnss == "rejected":
            distance = "" if point.gnss_miss_m is None else f" by {point.gnss_miss_m:.0f} m"
            trouble = Trouble(
                f"GNSS and camera disagree{distance}",
                f"GNSS and the camera disagree{distance}; the autopilot may still be following GNSS",
                severity=mavlink.MAV_SEVERITY_CRITICAL,
            )
        elif point.gnss == "used" and self._alarms.is_standing("agreement"):
            self._link.tell_pilot(mavlink.MAV_SEVERITY_NOTICE, "GNSS and camera agree again")
        self._alarms.set("agreement", trouble)

    def note_sent(self, report: Report, output: Output) -> None:
        self.last_report = report
        self._counts["sent"] += 1
        self._alarms.set("lost", None)
        self._alarms.set("withheld", None)
        self._check_timing(report, output)
        self._check_use(report, output)
        self._check_handover(report)

    def note_loss(self) -> None:
        self._last_tick_s = None
        self._alarms.set("unused", None)
        if self.last_report:
            detail = "the position is lost, and the autopilot has been told"
            critical = mavlink.MAV_SEVERITY_CRITICAL
            self._alarms.set("lost", Trouble("position lost", detail, severity=critical, all_clear="position found"))

    def note_withheld(self, trouble: Trouble) -> None:
        self._last_tick_s = None
        self._obstacle = trouble.detail
        self._alarms.set("withheld", trouble)

    def summary(self, output: Output, unmet: str | None) -> FeedSummary:
        """`unmet` is a setting that the autopilot needs and lacks."""
        counts = self._counts
        text = f"{counts['sent']} positions sent to {describe(self._link.vehicle)} as {output.message_name}"
        if counts["sent"]:
            text += f" (longest gap {1000 * self._longest_gap_s:.0f} ms, oldest frame {self._oldest_frame_s:.1f} s); "
            text += self._use_in_words()
        return FeedSummary(text, self._failure(unmet))

    def _use_in_words(self) -> str:
        counts = self._counts
        if not counts["judged"]:
            return "its estimator's status never came, so whether it used them is not known"
        if not counts["needed"]:
            return "it was never without a receiver for long enough to show whether it uses them"
        return f"without a receiver, its estimator had a position {counts['used'] / counts['needed']:.0%} of the time"

    def _failure(self, unmet: str | None) -> str | None:
        counts = self._counts
        if self._link.vehicle.autopilot is None:
            return f"{self._link.address}: no autopilot was heard"
        if not counts["sent"]:
            return self._obstacle or "no position was sent, since the track never had one"
        if counts["used"]:
            return None
        if unmet:
            return f"the autopilot is not set to use the positions. {unmet}"
        if counts["needed"] or (counts["judged"] and not counts["located"]):
            return f"the autopilot never used the positions: {self._hint or 'run navmatch preflight'}"
        return None

    def _check_timing(self, report: Report, output: Output) -> None:
        gap_s = report.sent_s - (report.sent_s if self._last_tick_s is None else self._last_tick_s)
        self._last_tick_s = report.sent_s
        self._longest_gap_s = max(self._longest_gap_s, gap_s)
        detail = (
            f"{1000 * gap_s:.0f} ms passed between two positions, too long for the autopilot; is the computer busy?"
        )
        self._alarms.set("gap", Trouble("positions come too seldom", detail) if gap_s > output.max_gap_s else None)
        age_s = report.sent_s - report.exposed_s
        self._oldest_frame_s = max(self._oldest_frame_s, age_s)
        detail = f"the newest frame is {age_s:.1f} s old, so the autopilot gets only a prediction"
        self._alarms.set("age", Trouble("frames are late", detail) if age_s > MAX_FRAME_AGE_S else None)

    def _check_use(self, report: Report, output: Output) -> None:
        vehicle = self._link.vehicle
        estimator = vehicle.estimator
        if estimator is None or report.sent_s - estimator.time_s > SILENCE_S:
            return
        without_receiver_s = report.sent_s - vehicle.receivers.healthy_until_s
        self._count_use(estimator, is_needed=without_receiver_s > DEAD_RECKONING_S)
        unused = None
        if not estimator.has_position:
            self._hint = output.why_unused(report) or self._hint
            detail = f"the autopilot is not using the positions: {self._hint or 'run navmatch preflight'}"
            unused = Trouble("positions not used", detail, PATIENCE_S, all_clear="autopilot has a position")
        self._alarms.set("unused", unused)
        rejected = None
        if estimator.rejects_position and without_receiver_s > REJECTION_S:
            detail = "the autopilot rejects the positions as too far from its own"
            rejected = Trouble("positions rejected", detail, REJECTION_S)
        self._alarms.set("rejected", rejected)

    def _check_handover(self, report: Report) -> None:
        receivers = self._link.vehicle.receivers
        trouble = None
        if receivers.healthy_slots and receivers.reading_at(report.time_s) is None:
            text = "GNSS lost; feeding from the camera"
            trouble = Trouble(text, text, after_s=1.0, all_clear="GNSS is back")
        self._alarms.set("handover", trouble)

    def _count_use(self, estimator: Estimator, is_needed: bool) -> None:
        self._counts["judged"] += 1
        if estimator.has_position:
            self._counts["located"] += 1
        if is_needed:
            self._counts["needed"] += 1
        if is_needed and estimator.has_position:
            self._counts["used"] += 1


def _with_stand_ins(stream: str) -> list[str]:
    """Any autopilot's message for the height will do."""
    heights = [firmware.height_stream for firmware in FIRMWARES.values()]
    return heights if stream in heights else [stream]
