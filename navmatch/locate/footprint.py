"""How much ground a camera sees."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from navmatch.core.camera import Camera
from navmatch.core.priors import Prior
from navmatch.pose.attitude import camera_attitude
from navmatch.pose.level import Levelling

# A frame whose side covers fewer of the map's pixels holds too few of its features to be placed reliably.
ENOUGH_SPAN_PX = 96


@dataclass(frozen=True)
class Footprint:
    """Lengths are in heights above the ground. Ground too far off to be matched is not counted."""

    levelling: Levelling
    span: float  # the side of a square of the same area
    ahead: float  # from the aircraft to the middle, along the camera's heading
    right: float
    tilt_deg: float  # from straight down

    @classmethod
    def of(cls, camera: Camera, prior: Prior) -> "Footprint":
        """Raises TooSteepError for a camera that looks too near the horizon."""
        attitude = camera_attitude(prior, camera)
        levelling = Levelling(camera.unmounted(), attitude.roll_deg, attitude.pitch_deg)
        span_px = math.sqrt(cv2.contourArea(levelling.outline_px.astype(np.float32)))
        ahead, right = levelling.offset.tolist()
        tilt_deg = math.degrees(math.acos(levelling.level_from_body[2, 2]))
        return cls(levelling, span_px / levelling.focal_px, ahead, right, tilt_deg)
