"""A simulated flight: a route over one image, to be matched against a map of another date."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from navmatch.core.camera import BODY_FROM_OPTICAL, Camera, rotation
from navmatch.core.geo import Georeference, offsets_m
from navmatch.core.geometry import centre, shift
from navmatch.core.priors import Prior
from navmatch.core.types import Array
from navmatch.simulation.shots import clouds, exposed, shoot
from navmatch.tracking.tracker import TrackPoint

CLOUD, WATER = 235, (44, 72, 88, 18)


@dataclass(frozen=True)
class Flight:
    """Frame numbers say when things happen. `span_px` is the frame's side in the image's pixels."""

    frames: int = 300
    fps: float = 5.0
    speed_m_s: float = 12.0
    span_px: float = 260.0
    side_px: int = 512
    sway_deg: float = 4.0
    cloud_cover: float = 0.0
    lakes: int = 0
    blackouts: Sequence[range] = ()
    jumps: Sequence[int] = ()
    seed: int = 0

    @property
    def camera(self) -> Camera:
        middle = (self.side_px - 1) / 2
        return Camera((self.side_px,) * 2, np.array([[self.side_px, 0, middle], [0, self.side_px, middle], [0, 0, 1]]))


@dataclass(frozen=True, eq=False)
class Snapshot:
    time_s: float
    visible: Array
    infrared: Array | None
    telemetry: Prior  # with an instrument's errors
    lon_lat: Array  # of the aircraft
    centre_lon_lat: Array  # of the ground at the frame's centre
    clear_share: float  # of the frame, that shows land
    image_from_frame: Array


def fly(image: Array, georeference: Georeference, flight: Flight) -> Iterator[Snapshot]:
    """`image` is RGB bytes, with infrared as a fourth plane if there is any. The route is a figure of eight."""
    rng, size = np.random.default_rng(flight.seed), (image.shape[1], image.shape[0])
    metres_from_px = georeference.metres_from_pixels(centre(size))
    height_m = flight.span_px * math.sqrt(abs(np.linalg.det(metres_from_px)))
    reach_px = np.maximum(np.array(size) / 2 - 0.85 * flight.span_px, 0.05 * flight.span_px)
    world = _weathered(image, flight, reach_px, rng)
    phase, sway, frame_size = rng.uniform(0, 2 * np.pi), rng.normal(size=2), flight.camera.size
    for index in range(flight.frames):
        phase += 2.4 if index in flight.jumps else 0
        position_px = centre(size) + reach_px * np.sin([phase, 2 * phase])
        along_m = metres_from_px @ (reach_px * np.cos([phase, 2 * phase]) * [1, 2])
        phase += flight.speed_m_s / flight.fps / np.hypot(*along_m)
        heading_deg, sway = math.degrees(math.atan2(*along_m)) % 360, 0.97 * sway + 0.243 * rng.normal(size=2)
        (roll_deg, pitch_deg), above_m = flight.sway_deg * sway, height_m * (1 + 0.06 * math.sin(index / 40))
        rays = rotation(heading_deg, pitch_deg, roll_deg) @ BODY_FROM_OPTICAL @ np.linalg.inv(flight.camera.matrix)
        px_from_ground = np.eye(3)
        px_from_ground[:2, :2] = np.linalg.inv(metres_from_px)[:, ::-1] * above_m
        image_from_frame = shift(*position_px) @ px_from_ground @ rays
        bands = shoot(world[0], image_from_frame, frame_size)
        dark = any(index in blackout for blackout in flight.blackouts)
        clear_share = 0.0 if dark else float(np.nan_to_num(shoot(world[1], image_from_frame, frame_size)).mean())
        noise = rng.normal(size=4) * [3, 1, 1, 0.03]
        middle = image_from_frame @ [*centre(frame_size), 1]
        yield Snapshot(
            index / flight.fps,
            exposed(bands[..., :3], rng, gain=0 if dark else 1),
            exposed(bands[..., 3], rng, gain=0 if dark else 1) if image.shape[2] == 4 else None,
            Prior(
                heading_deg=(heading_deg + noise[0]) % 360,
                roll_deg=roll_deg + noise[1],
                pitch_deg=pitch_deg + noise[2],
                height_m=above_m * (1 + noise[3]),
            ),
            georeference.lon_lat(position_px),
            georeference.lon_lat(middle[:2] / middle[2]),
            clear_share,
            image_from_frame,
        )


def _weathered(image: Array, flight: Flight, reach_px: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The image with floods on the route and clouds over it; and how much of the land shows at each pixel."""
    size, pixels = (image.shape[1], image.shape[0]), image.astype(np.float32)
    water = np.zeros(size[::-1], np.float32)
    for phase in rng.uniform(0, 2 * np.pi, flight.lakes):
        middle = (centre(size) + reach_px * np.sin([phase, 2 * phase])).tolist()
        cv2.ellipse(water, (middle, (1.5 * flight.span_px, 1.3 * flight.span_px), math.degrees(phase)), (1,), -1)
    field = clouds(size, rng, 2 + round(max(size) / flight.span_px)) + 0.2 * clouds(size, rng, 24)
    cloud = np.clip(3 * (field - np.quantile(field[::8, ::8], 1 - flight.cloud_cover)) + 0.5, 0, 1) * (
        flight.cloud_cover > 0
    )
    for cover, colour in ((water, np.array(WATER[: image.shape[2]])), (cloud, CLOUD)):
        pixels += (colour - pixels) * cover[..., None]
    return pixels, ((1 - water) * (1 - cloud)).astype(np.float32)


def miss_m(point: TrackPoint, true_lon_lat: Array) -> float:
    return float(np.hypot(*offsets_m(true_lon_lat, np.array([point.lon, point.lat]))))
