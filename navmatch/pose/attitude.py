"""Where the camera looks, from a prior and a mount, and how well that is known."""

import math
from dataclasses import dataclass

from navmatch.core.camera import Camera, attitude_of, rotation
from navmatch.core.priors import Prior

UNKNOWN_TILT_DEG = 12.0  # one sigma of a pitch or roll that nobody gave: a multirotor at speed, or an aeroplane's bank


@dataclass(frozen=True)
class Attitude:
    """The camera's own angles, with its mount in them; they go with `Camera.unmounted()`. Errors are one sigma."""

    heading_deg: float | None
    pitch_deg: float
    roll_deg: float
    pitch_error_deg: float
    roll_error_deg: float
    heading_offset_deg: float  # the camera's heading less the prior's, which a mount makes differ


def tilt_errors_deg(prior: Prior) -> tuple[float, float]:
    """One sigma of the prior's own pitch and roll."""
    unknown_deg = max(UNKNOWN_TILT_DEG, prior.attitude_error_deg)
    pitch_error_deg = unknown_deg if prior.pitch_deg is None else prior.attitude_error_deg
    roll_error_deg = unknown_deg if prior.roll_deg is None else prior.attitude_error_deg
    return pitch_error_deg, roll_error_deg


def camera_attitude(prior: Prior, camera: Camera) -> Attitude:
    """An angle that the prior lacks is that of a level aircraft, with the error of an unknown tilt."""
    pitch_error_deg, roll_error_deg = tilt_errors_deg(prior)
    if prior.gimballed:
        _, mount_pitch_deg, mount_roll_deg = camera.mount_deg
        pitch_deg = mount_pitch_deg if prior.pitch_deg is None else prior.pitch_deg
        roll_deg = mount_roll_deg if prior.roll_deg is None else prior.roll_deg
        return Attitude(prior.heading_deg, pitch_deg, roll_deg, pitch_error_deg, roll_error_deg, 0.0)

    level_from_camera = rotation(0, prior.pitch_deg or 0, prior.roll_deg or 0) @ rotation(*camera.mount_deg)
    offset_deg, pitch_deg, roll_deg = attitude_of(level_from_camera)
    # The airframe's pitch is the roll of a camera that is mounted sideways.
    cos, sin = math.cos(math.radians(offset_deg)), math.sin(math.radians(offset_deg))
    return Attitude(
        heading_deg=None if prior.heading_deg is None else (prior.heading_deg + offset_deg) % 360,
        pitch_deg=pitch_deg,
        roll_deg=roll_deg,
        pitch_error_deg=math.hypot(cos * pitch_error_deg, sin * roll_error_deg),
        roll_error_deg=math.hypot(sin * pitch_error_deg, cos * roll_error_deg),
        heading_offset_deg=offset_deg,
    )
