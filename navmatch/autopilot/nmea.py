"""A `Report` as the sentences of a satellite receiver."""

import math
import threading
from datetime import datetime, timezone

from navmatch.autopilot.feed import AVERAGING_S, Feed, Report
from navmatch.autopilot.ports import Port
from navmatch.core.errors import MissingExtraError

try:
    import pynmea2
except ModuleNotFoundError as error:
    raise MissingExtraError("NMEA", "autopilot") from error

KNOTS_PER_M_S = 3600 / 1852


def _angle(degrees: float, digits: int, sides: str) -> tuple[str, str]:
    """Rounded as a whole, so that minutes which round to 60 carry."""
    whole, minutes = divmod(round(abs(degrees) * 60e5), 6_000_000)
    return f"{whole:0{digits}d}{minutes / 1e5:08.5f}", sides[degrees < 0]


def sentences(report: Report) -> bytes:
    """Quality is 1, since ArduPilot takes 6 (estimated) as no fix; satellites and HDOP are nominal."""
    moment = datetime.fromtimestamp(round(report.time_s, 2) + 1e-4, timezone.utc)
    time, date = moment.strftime("%H%M%S.%f")[:9], moment.strftime("%d%m%y")
    place = *_angle(report.lat, 2, "NS"), *_angle(report.lon, 3, "EW")
    altitude, sigma = "" if report.altitude_m is None else f"{report.altitude_m:.1f}", f"{report.sigma_m:.2f}"
    knots = f"{math.hypot(*report.velocity_en_m_s) * KNOTS_PER_M_S:.2f}"
    course = f"{round(math.degrees(math.atan2(*report.velocity_en_m_s)), 1) % 360:.1f}"
    burst = (
        pynmea2.GGA("GP", "GGA", (time, *place, "1", "12", "1.0", altitude, "M", "", "M", "", "")),
        pynmea2.RMC("GP", "RMC", (time, "A", *place, knots, course, date, "", "", "A")),
        pynmea2.GST("GP", "GST", (time, sigma, sigma, sigma, "0.0", sigma, sigma, "")),
    )
    return "".join(sentence.render(newline=True) for sentence in burst).encode("ascii")


class NmeaFeed(Feed):
    def __init__(self, address: str, averaging_s: float = AVERAGING_S) -> None:
        self._port = Port(address)
        super().__init__(self._write, steady=True, averaging_s=averaging_s)
        self._reader = threading.Thread(target=self._drain, daemon=True)
        self._reader.start()

    def _write(self, report: Report) -> bool:
        self._port.write(sentences(report))
        return True

    def _drain(self) -> None:
        """Autopilots write configuration to their receivers; reading also reopens a lost link."""
        while not self._closed.is_set():
            self._port.read()

    def close(self) -> None:
        super().close()
        self._reader.join(2)
        self._port.close()
