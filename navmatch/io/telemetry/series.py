"""One quantity against time."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from navmatch.core.types import Array
from navmatch.io.telemetry.columns import COLUMNS

MAX_GAP_S = 2.5  # between two samples, for a value between them to hold
MAX_STALE_S = 0.25  # from a sample with no such neighbour


@dataclass(frozen=True, eq=False)
class Series:
    """At least one sample, in order of time. A `circular` value is in degrees, and comes out between -180 and 180."""

    times_s: Array
    values: Array
    circular: bool = False

    @cached_property
    def unwrapped(self) -> Array:
        return np.unwrap(self.values, period=360) if self.circular else np.asarray(self.values)

    def at(self, time_s: float) -> float | None:
        value = float(self.at_times(np.array([time_s]))[0])
        return None if math.isnan(value) else value

    def at_times(self, times_s: Array) -> Array:
        """Each value between its neighbours; NaN where there are none near."""
        times_s = np.asarray(times_s, float)
        before, after = self.neighbours(times_s)
        since_s = times_s - self.times_s[before]
        until_s = self.times_s[after] - times_s
        gap_s = since_s + until_s
        between = (gap_s > 0) & (gap_s <= MAX_GAP_S)
        nearer = np.where(since_s < until_s, 0.0, 1.0)
        share = np.divide(since_s, gap_s, out=nearer, where=between)
        values = (1 - share) * self.unwrapped[before] + share * self.unwrapped[after]
        if self.circular:
            values = values - 360 * np.round(values / 360)
        fresh = np.minimum(np.abs(since_s), np.abs(until_s)) <= MAX_STALE_S
        return np.where(between | fresh, values, np.nan)

    def neighbours(self, times_s: Array) -> tuple[Array, Array]:
        """The index of the sample on each side. Past either end, both are that end's."""
        after = np.searchsorted(self.times_s, times_s, side="right")
        return np.maximum(after - 1, 0), np.minimum(after, len(self.times_s) - 1)


def measured(times_s: Array, **columns: Array) -> dict[str, Series]:
    """Columns that were sampled together, without what is absent (NaN) or impossible."""
    valid = {}
    for name, values in columns.items():
        low, high = COLUMNS[name].limits
        valid[name] = (values >= low) & (values <= high)
    if "lat" in columns:
        # Until the receiver has a position, loggers write zeros.
        placed = valid["lat"] & valid["lon"] & ((columns["lat"] != 0) | (columns["lon"] != 0))
        valid |= {name: valid[name] & placed for name in valid if name in ("lat", "lon") or name.startswith("gnss_")}
    return {
        name: Series(times_s[kept], columns[name][kept].astype(float), COLUMNS[name].circular)
        for name, kept in valid.items()
        if kept.any()
    }
