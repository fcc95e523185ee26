"""The visible and the infrared stream: which of them can be trusted, and which is followed."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from navmatch.core.types import Array
from navmatch.imagery.alignment import paired
from navmatch.imagery.arrays import MIN_SIDE_PX, checked
from navmatch.imagery.pixels import Picture, resize
from navmatch.imagery.texture import has_texture
from navmatch.locate.locator import Locator
from navmatch.tracking.frames.freeze import Freeze, Telemetry
from navmatch.tracking.frames.lag import Lag
from navmatch.tracking.frames.overlay import Overlay
from navmatch.tracking.frames.views import Lens, View

Sensor = Literal["visible", "infrared"]


@dataclass(frozen=True, eq=False)
class Usable:
    """One sensor's frame that is fit to be followed."""

    sensor: Sensor
    view: View
    unmasked: Picture
    overlay: Overlay
    lag_s: float


class Streams:
    def __init__(self, locator: Locator) -> None:
        self._locator = locator
        self.lens: Lens | None = None
        self.overlays: dict[Sensor, Overlay] = {}
        self._freezes: dict[Sensor, Freeze] = {}
        self._lag = Lag()

    def pictures(self, image: Array | None, infrared: Array | None, mask: Array | None) -> dict[Sensor, Picture]:
        """The frames that there are, in the visible camera's view."""
        infrared = None if infrared is None else checked("infrared", infrared, MIN_SIDE_PX)
        if image is not None:
            visible = checked("image", image, MIN_SIDE_PX)
        elif infrared is not None:
            visible = self._blank_for(infrared)
        else:
            return {}
        ignore = self._locator.ignored(visible, infrared, mask)
        first, second = paired(visible, infrared, self._locator.alignment, ignore)
        if self.lens is None or self.lens.frame_size != first.size:
            self.lens = Lens(first.size, self._locator.camera)
            self.overlays = {"visible": Overlay(), "infrared": Overlay()}
            self._freezes = {"visible": Freeze(), "infrared": Freeze()}
            self._lag = Lag()
        pictures: dict[Sensor, Picture] = {}
        if image is not None:
            pictures["visible"] = self.lens.picture(first)
        if second is not None:
            pictures["infrared"] = self.lens.picture(second)
        return pictures

    def usable(
        self, time_s: float, pictures: dict[Sensor, Picture], moving: bool, telemetry: Telemetry
    ) -> list[Usable] | str:
        """The frames that can be followed, the visible one first; or the reason why there is none."""
        if not pictures:
            return "no_frame"
        masked = {sensor: _without(picture, self.overlays[sensor].mask) for sensor, picture in pictures.items()}
        textured = {sensor: picture for sensor, picture in masked.items() if _shows_ground(picture)}
        for sensor, picture in textured.items():
            self._freezes[sensor].see(picture)
        moving = moving or (len(textured) == 2 and any(self._freezes[sensor].changed for sensor in textured))
        fresh = [sensor for sensor in textured if not self._freezes[sensor].is_frozen(moving, telemetry)]
        if not fresh:
            return "frozen" if textured else "no_texture"
        if len(fresh) == 2:
            self._lag.measure(time_s, masked["visible"], masked["infrared"])
        frames = []
        if "visible" in fresh:
            other = masked["infrared"] if len(fresh) == 2 and self._lag.in_step else None
            frames.append(
                Usable("visible", View(masked["visible"], other), pictures["visible"], self.overlays["visible"], 0.0)
            )
        if "infrared" in fresh:
            frames.append(
                Usable(
                    "infrared",
                    View(masked["infrared"]),
                    pictures["infrared"],
                    self.overlays["infrared"],
                    self._lag.seconds,
                )
            )
        return frames

    def _blank_for(self, infrared: Array) -> Array:
        """Stands in for a visible frame that was lost, so that the infrared one keeps its place in that view."""
        if self.lens:
            return np.zeros(self.lens.frame_size[::-1], np.uint8)
        if self._locator.alignment:
            return np.zeros(self._locator.alignment.visible_size[::-1], np.uint8)
        return np.zeros(infrared.shape[:2], np.uint8)


def _without(picture: Picture, ignore: Array | None) -> Picture:
    return picture if ignore is None else Picture.of(np.where(ignore, np.float32(np.nan), picture.with_nan()))


def _shows_ground(picture: Picture) -> bool:
    halved = resize(picture.with_nan(), (picture.size[0] // 2, picture.size[1] // 2))
    return has_texture(Picture.of(halved)) or has_texture(picture)
