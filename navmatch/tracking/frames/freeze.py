"""Telling a stream that has frozen, or plays in a loop, from an aircraft that hovers."""

import math

import cv2
import numpy as np

from navmatch.core.geo import offsets_m
from navmatch.core.geometry import angle_between
from navmatch.core.gnss import Gnss
from navmatch.core.priors import Prior
from navmatch.core.types import Array
from navmatch.imagery.pixels import Picture, resize, smooth

THUMBNAIL = 80, 60
REMEMBERED = 300  # frames; a longer loop looks like a jump back, which odometry and the map then deal with
ALIKE = 0.8  # the least correlation of a repeated frame, with new noise and compressed anew
STILL_PX = 0.02  # of the thumbnail; even a gimbal's picture shakes more
TURN_DEG, TILT_DEG, CLIMB_M, CLIMB_SHARE, MOVE_M = 20.0, 10.0, 3.0, 0.2, 10.0  # well past the instruments' noise

Telemetry = tuple[Prior, Gnss | None]


class Freeze:
    """One stream. A repeated frame is frozen if the aircraft is known to move, and stays so until the picture does."""

    def __init__(self) -> None:
        self._seen = np.zeros((REMEMBERED, math.prod(THUMBNAIL)), np.float32)
        self._count = 0
        self._telemetry: Telemetry = Prior(), None  # as they were when the picture last changed
        self._thumbnail = np.zeros(THUMBNAIL[::-1], np.float32)
        self._frozen = False
        self._looped = False
        self.changed = False

    def see(self, picture: Picture) -> None:
        self._thumbnail = _thumbnail(picture)
        last = (self._count - 1) % REMEMBERED
        self.changed = not _same(self._thumbnail, self._seen[last])
        likeness = cv2.gemm(self._seen, self._thumbnail.reshape(-1, 1), 1, np.empty(0), 0)
        self._looped = self.changed and _same(self._thumbnail, self._seen[likeness.argmax()])

    def is_frozen(self, moving: bool, telemetry: Telemetry) -> bool:
        """Call it after `see`. `moving` is whether the picture must have changed since the last frame."""
        if self.changed and not (self._looped and (moving or self._frozen)):
            self._seen[self._count % REMEMBERED] = self._thumbnail.ravel()
            self._count += 1
            self._telemetry = telemetry
            self._frozen = False
        else:
            self._frozen = self._frozen or moving or _moved(self._telemetry, telemetry)
        return self._frozen


def _thumbnail(picture: Picture) -> Array:
    """Detail of unit length, and zero where the picture is not valid."""
    pixels = resize(picture.with_nan(), THUMBNAIL)
    valid = np.isfinite(pixels)
    pixels = np.where(valid, pixels, np.float32(pixels[valid].mean() if valid.any() else 0))
    detail = (pixels - smooth(pixels, 3)) * valid
    return np.asarray(detail / np.float32(cv2.norm(detail) + 1e-9))


def _same(thumbnail: Array, other: Array) -> bool:
    """Whether no quarter has shifted. A shift, unlike a difference, is hardly touched by noise."""
    other = other.reshape(thumbnail.shape)
    if (thumbnail * other).sum() < ALIKE:
        return False
    change = thumbnail - other
    for slope in np.gradient((thumbnail + other) / 2):
        along, power = (resize(product, (2, 2)) for product in (slope * change, slope * slope))
        noise = np.sqrt((change * change).mean() * power * 4 / change.size)
        if (np.abs(along) > STILL_PX * power + 4 * noise).any():
            return False
    return True


def _moved(before: Telemetry, now: Telemetry) -> bool:
    (earlier, earlier_gnss), (prior, gnss) = before, now
    for name, most_deg in (("heading_deg", TURN_DEG), ("pitch_deg", TILT_DEG), ("roll_deg", TILT_DEG)):
        angles = getattr(earlier, name), getattr(prior, name)
        if None not in angles and angle_between(*angles) > most_deg:
            return True
    for name, share in (("above_takeoff_m", 0), ("height_m", CLIMB_SHARE)):
        first_m, last_m = getattr(earlier, name), getattr(prior, name)
        if None not in (first_m, last_m) and abs(last_m - first_m) > CLIMB_M + share * first_m:
            return True
    if prior.velocity_en_m_s and math.hypot(*prior.velocity_en_m_s) > 2:
        return True
    if gnss is None or earlier_gnss is None:
        return False
    way_m = offsets_m(np.array([earlier_gnss.lon, earlier_gnss.lat]), np.array([gnss.lon, gnss.lat]))
    return math.hypot(*way_m) > max(MOVE_M, 5 * gnss.sigma_m)
