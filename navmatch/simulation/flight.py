"""A simulated flight: a route over one image, to be matched against a map of another date."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from navmatch.core.camera import BODY_FROM_OPTICAL, Camera, rotation
from navmatch.core.geo import Georeference, offsets_m
from navmatch.core.geometry import centre, pixel_grid, shift
from navmatch.core.priors import Prior, gimbal_prior, merge_priors
from navmatch.core.types import Array
from navmatch.simulation.relief import ground_seen
from navmatch.simulation.shots import clouds, exposed
from navmatch.tracking.points import TrackPoint

CLOUD, WATER = 235, (44, 72, 88, 18)
ACCELERATION_M_S2 = 3.0  # with which a hover begins and ends
SWAY_S = 6.0  # over which the sway forgets itself
SPIN_DEG_S = 50.0
SUBSTEPS = 10


@dataclass(frozen=True)
class Flight:
    """Frame numbers say when things happen. `span_px` is the height, in the image's pixels; the lens spans as much."""

    frames: int = 300
    fps: float = 5.0
    speed_m_s: float = 12.0
    span_px: float = 260.0
    side_px: int = 512
    sway_deg: float = 4.0
    gimbal_deg: float | None = None  # ahead of straight down. Its telemetry is a DJI's: no heading, and no ground.
    climb_s: float = 0.0  # for which it first climbs on the spot, from a fifth of the height
    cloud_cover: float = 0.0
    lakes: int = 0
    hovers: Sequence[range] = ()
    spins: Sequence[range] = ()  # in which the aircraft turns quickly about itself
    blackouts: Sequence[range] = ()
    jumps: Sequence[int] = ()
    seed: int = 0

    @property
    def camera(self) -> Camera:
        return Camera.from_focal((self.side_px, self.side_px), self.side_px, focal_error=0.01)


@dataclass(frozen=True, eq=False)
class Snapshot:
    time_s: float
    visible: Array
    infrared: Array | None
    telemetry: Prior  # with an instrument's errors
    lon_lat: Array  # of the aircraft
    velocity_en_m_s: Array
    centre_lon_lat: Array  # of the ground at the frame's centre
    centre_px: Array  # the same, in the image
    clear_share: float  # of the frame, that shows land


@dataclass(frozen=True, eq=False)
class Waypoint:
    position_px: Array
    velocity_en_m_s: Array
    heading_deg: float
    height_share: float


def fly(image: Array, georeference: Georeference, flight: Flight, heights_m: Array | None = None) -> Iterator[Snapshot]:
    """`image` is RGB bytes, with infrared as a fourth plane if there is any. Without `heights_m` it is flat."""
    rng, size = np.random.default_rng(flight.seed), (image.shape[1], image.shape[0])
    metres_from_px = georeference.metres_from_pixels(centre(size))
    cruise_m = flight.span_px * math.sqrt(abs(np.linalg.det(metres_from_px)))
    sight = 0.85 + math.tan(math.radians(flight.gimbal_deg or 0))
    reach_px = np.maximum(np.array(size) / 2 - sight * flight.span_px, 0.05 * flight.span_px)
    world, clear = _weathered(image, flight, reach_px, rng)
    px_from_ground = np.eye(3)
    px_from_ground[:2, :2] = np.linalg.inv(metres_from_px)[:, ::-1]
    sway, kept = rng.normal(size=2), math.exp(-1 / flight.fps / SWAY_S)
    takeoff_m = None
    for index, at in enumerate(_route(flight, centre(size), reach_px, metres_from_px, rng.uniform(0, math.tau))):
        sway = kept * sway + math.sqrt(1 - kept**2) * rng.normal(size=2)
        roll_deg, pitch_deg = flight.sway_deg * sway if flight.gimbal_deg is None else (0, flight.gimbal_deg)
        ground_m = 0.0 if heights_m is None else float(cv2.blur(heights_m[_around(at.position_px)], (9, 9)).min())
        takeoff_m = ground_m if takeoff_m is None else takeoff_m
        altitude_m = takeoff_m + cruise_m * at.height_share
        rays = rotation(at.heading_deg, pitch_deg, roll_deg) @ BODY_FROM_OPTICAL @ np.linalg.inv(flight.camera.matrix)
        seen_px = _seen(heights_m, at.position_px, altitude_m, px_from_ground @ rays, flight.side_px)
        bands = cv2.remap(world, seen_px, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
        gain = 0 if _during(index, flight.blackouts) else 1
        noise = rng.normal(size=4) * [3, 1, 1, 0.03]
        if flight.gimbal_deg is None:
            height_m = (altitude_m - ground_m) * (1 + noise[3])
            angles = {"roll_deg": roll_deg + noise[1], "pitch_deg": pitch_deg + noise[2]}
            telemetry = Prior(heading_deg=(at.heading_deg + noise[0]) % 360, height_m=height_m, **angles)
        else:
            above = Prior(above_takeoff_m=altitude_m - takeoff_m + 0.2 * noise[1])
            telemetry = merge_priors(gimbal_prior(None, flight.gimbal_deg - 90, 0), above)
        middle = slice((flight.side_px - 1) // 2, flight.side_px // 2 + 1)
        centre_px = seen_px[middle, middle].mean(axis=(0, 1), dtype=float)
        sample = np.ascontiguousarray(seen_px[::8, ::8])
        yield Snapshot(
            index / flight.fps,
            exposed(bands[..., :3], rng, gain),
            exposed(bands[..., 3], rng, gain) if image.shape[2] == 4 else None,
            telemetry,
            georeference.lon_lat(at.position_px),
            at.velocity_en_m_s,
            georeference.lon_lat(centre_px),
            centre_px,
            gain * float(cv2.remap(clear, sample[..., 0], sample[..., 1], cv2.INTER_NEAREST).mean()),
        )


def _route(
    flight: Flight, middle_px: Array, reach_px: Array, metres_from_px: Array, phase: float
) -> Iterator[Waypoint]:
    """A figure of eight."""
    speed_m_s, spun_deg, dt = 0.0 if flight.climb_s else flight.speed_m_s, 0.0, 1 / flight.fps / SUBSTEPS

    def along_m(phase: float) -> Array:
        return np.asarray(metres_from_px @ (reach_px * np.cos([phase, 2 * phase]) * [1, 2]))

    for index in range(flight.frames):
        time_s = index / flight.fps
        phase += 2.4 if index in flight.jumps else 0
        climbed = min(1.0, time_s / flight.climb_s) if flight.climb_s else 1.0
        share = (0.6 - 0.4 * math.cos(math.pi * climbed)) * (1 + 0.06 * math.sin(time_s / 8))
        along = along_m(phase)
        heading_deg = (math.degrees(math.atan2(*along)) + spun_deg) % 360
        position_px = middle_px + reach_px * np.sin([phase, 2 * phase])
        yield Waypoint(position_px, speed_m_s * along / np.hypot(*along), heading_deg, share)

        spun_deg += SPIN_DEG_S / flight.fps if _during(index, flight.spins) else 0
        wanted_m_s = 0 if climbed < 1 or _during(index, flight.hovers) else flight.speed_m_s
        for _ in range(SUBSTEPS):
            change_m_s = np.clip(wanted_m_s - speed_m_s, -ACCELERATION_M_S2 * dt, ACCELERATION_M_S2 * dt)
            phase += (speed_m_s + change_m_s / 2) * dt / np.hypot(*along_m(phase))
            speed_m_s += change_m_s


def _during(index: int, spells: Sequence[range]) -> bool:
    return any(index in spell for spell in spells)


def _around(position_px: Array) -> tuple[slice, slice]:
    x, y = position_px.astype(int).tolist()
    return slice(max(0, y - 30), y + 30), slice(max(0, x - 30), x + 30)


def _seen(heights_m: Array | None, camera_px: Array, altitude_m: float, px_per_m_down: Array, side_px: int) -> Array:
    if heights_m is not None:
        return ground_seen(heights_m, camera_px, altitude_m, px_per_m_down, (side_px, side_px))
    image_from_frame = shift(*camera_px) @ np.diag([altitude_m, altitude_m, 1]) @ px_per_m_down
    return cv2.perspectiveTransform(pixel_grid((side_px, side_px)), image_from_frame)


def _weathered(image: Array, flight: Flight, reach_px: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The image with floods on the route and clouds over it; and how much of the land shows at each pixel."""
    size, pixels = (image.shape[1], image.shape[0]), image.astype(np.float32)
    water = np.zeros(size[::-1], np.float32)
    for phase in rng.uniform(0, math.tau, flight.lakes):
        middle = (centre(size) + reach_px * np.sin([phase, 2 * phase])).tolist()
        cv2.ellipse(water, (middle, (1.5 * flight.span_px, 1.3 * flight.span_px), math.degrees(phase)), (1,), -1)
    cloud = np.zeros_like(water)
    if flight.cloud_cover:
        field = clouds(size, rng, 2 + round(max(size) / flight.span_px)) + 0.2 * clouds(size, rng, 24)
        cloud = np.clip(3 * (field - np.quantile(field[::8, ::8], 1 - flight.cloud_cover)) + 0.5, 0, 1)
    for cover, colour in ((water, np.array(WATER[: image.shape[2]])), (cloud, CLOUD)):
        pixels += (colour - pixels) * cover[..., None]
    return pixels, ((1 - water) * (1 - cloud)).astype(np.float32)


def miss_m(point: TrackPoint, true_lon_lat: Array) -> float:
    return float(np.hypot(*offsets_m(true_lon_lat, np.array([point.lon, point.lat]))))
