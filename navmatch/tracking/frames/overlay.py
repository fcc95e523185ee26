"""Learning what does not move with the ground: on-screen text, landing gear, dirt on the lens."""

import cv2
import numpy as np

from navmatch.core.types import Array
from navmatch.imagery.pixels import Picture

PATCH = 7, 7
STAYS, LEAD = 0.65, 0.35  # the correlation in place, and by how much that must beat the one along the ground's motion
MIN_CONTRAST = 0.6  # of the picture's usual detail
# Two sightings mask a pixel. It clears more slowly, so that digits which change now and then stay masked.
RISE, FALL, MASKED = 0.3, 0.12, 0.45
MARGIN = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))


class Overlay:
    """A patch is masked once it has stayed put, again and again, while the ground under it moved."""

    def __init__(self) -> None:
        self.mask: Array | None = None
        self._belief: Array | float = 0.0

    def learn(self, earlier: Picture, later: Picture, later_from_earlier: Array) -> None:
        """The pictures are unmasked, so that a mask can also be unlearnt."""
        before, now = _detail(earlier), _detail(later)
        carried = cv2.warpPerspective(before, later_from_earlier, later.size)
        power = cv2.blur(now * now, PATCH)
        in_place, along = (_correlation(now, power, other) for other in (before, carried))
        stays = (in_place > STAYS) & (in_place > along + LEAD) & (power > MIN_CONTRAST**2 * power.mean())
        # Where the ground itself has hardly moved, as near the middle of a turn, nothing is learnt either way.
        rate = np.select([stays, in_place > STAYS], [np.float32(RISE), np.float32(0)], np.float32(FALL))
        self._belief = self._belief + rate * (stays - self._belief)
        found = cv2.morphologyEx((self._belief > MASKED).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
        self.mask = cv2.dilate(found, MARGIN).view(bool) if found.any() else None


def _detail(picture: Picture) -> Array:
    detail = picture.pixels - cv2.blur(picture.pixels, (5, 5))
    return detail if picture.valid is None else detail * picture.valid


def _correlation(detail: Array, power: Array, other: Array) -> Array:
    other_power = cv2.blur(other * other, PATCH)
    return np.asarray(cv2.blur(detail * other, PATCH) / (np.sqrt(np.abs(power * other_power)) + np.float32(1e-9)))
