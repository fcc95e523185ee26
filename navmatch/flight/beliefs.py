"""What is believed at each frame: the user's word first, then the telemetry's."""

from dataclasses import replace

from navmatch.core.priors import RANGES, Prior, merge_priors


class Beliefs:
    """`steady` holds throughout. `start` holds at the first frame; from there on, the telemetry gives only the change
    in a heading, height or scale that `start` gave, or the second frame would undo what the user said of the first."""

    def __init__(self, start: Prior, steady: Prior) -> None:
        self._start = replace(start, lat=None, lon=None, radius_m=None)
        self._steady = steady
        self._first_logged: Prior | None = None

    def merged(self, logged: Prior) -> Prior:
        if self._first_logged is None:
            self._first_logged = logged
        return merge_priors(self._steady, self._from_start(logged, self._first_logged))

    def _from_start(self, logged: Prior, first: Prior) -> Prior:
        start = self._start
        if start.heading_deg is not None and first.heading_deg is not None and logged.heading_deg is not None:
            logged = replace(logged, heading_deg=(start.heading_deg + logged.heading_deg - first.heading_deg) % 360)
        if start.height_m and first.height_m and logged.height_m:
            logged = replace(logged, height_m=_possible("height_m", start.height_m + logged.height_m - first.height_m))
        elif start.gsd_m and first.gsd_m and logged.gsd_m:
            logged = replace(logged, gsd_m=_possible("gsd_m", start.gsd_m * logged.gsd_m / first.gsd_m))
        return logged


def _possible(name: str, value: float) -> float | None:
    low, high = RANGES[name]
    return value if low <= value <= high else None
