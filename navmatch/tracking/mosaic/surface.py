"""The surface that a keyframe sees: where each of its pixels lies in odometry's world."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from navmatch.core.geometry import pixel_grid
from navmatch.core.types import Array
from navmatch.imagery.pixels import Picture, resize
from navmatch.tracking.frames.views import Pinhole
from navmatch.tracking.odometry.window import Keyframe

CELL_PX = 6  # of the grid on which the landmarks' levels are spread
FLATTEST_RAY = 0.3  # the sine of its angle below the horizon
FLOW_SIGMA_PX, SPREAD_SIGMA = 0.3, 0.1  # what the flow is off, and the landmarks' surface as a share of its depth
UNTRIANGULATED = 0.02  # the trust in a depth that the landmarks alone give
MOST_ACROSS_PX = 1.2  # of flow that no depth explains


@dataclass(frozen=True, eq=False)
class Surface:
    """H x W x 3 points, and each sensor's grey at them, which is NaN where the point is not to be used."""

    points: Array
    greys: tuple[Array, ...]
    trust: Array  # near 1 where parallax has given the depth
    camera: Array
    pixel: float  # the size on the ground of a pixel near the middle


def surface_of(keyframe: Keyframe, earlier: Keyframe | None, landmarks: Array, pinhole: Pinhole) -> Surface:
    """The landmarks give the surface roughly, and the flow from an earlier keyframe adds roofs and tree crowns."""
    pinhole, pose = pinhole.halved(), keyframe.pose
    rays = cv2.transform(pinhole.rays(pixel_grid(pinhole.size)), pose.world_from_camera).astype(np.float32)
    steep = rays[..., 2] > FLATTEST_RAY * np.sqrt(np.einsum("yxc,yxc->yx", rays, rays))
    rays /= np.maximum(rays[..., 2:], 0.05)
    nearness = _spread_nearness(landmarks - pose.position, pose.world_from_camera, pinhole)
    trust = np.full_like(nearness, UNTRIANGULATED)
    if earlier is not None:
        nearness, trust = _sharpened(nearness, rays, keyframe, earlier, pinhole)
    points = (pose.position + rays / nearness[..., None]).astype(np.float32)
    pictures = filter(None, (keyframe.view.picture, keyframe.view.other))
    greys = tuple(np.where(steep, _halved(picture), np.float32(np.nan)) for picture in pictures)
    slant = max(float(pose.world_from_camera[2, 2]), FLATTEST_RAY)
    return Surface(
        points, greys, trust, pose.position, 1 / float(np.median(nearness[::8, ::8])) / pinhole.focal_px / slant
    )


def _halved(picture: Picture) -> Array:
    return resize(picture.with_nan(), (picture.size[0] // 2, picture.size[1] // 2))


def _spread_nearness(offsets: Array, world_from_camera: Array, pinhole: Pinhole) -> Array:
    """One over each pixel's depth below the camera, as a weighted mean of the landmarks' near it."""
    offsets = offsets[offsets[:, 2] > 1e-3]
    if not len(offsets):
        return np.ones(pinhole.size[::-1], np.float32)
    shape = np.ceil(np.divide(pinhole.size, CELL_PX)).astype(int)
    cells = np.clip(pinhole.pixels(offsets @ world_from_camera) / CELL_PX, 0, shape - 1).astype(int)
    sums = np.zeros((shape[1], shape[0], 2), np.float32)
    np.add.at(sums, (cells[:, 1], cells[:, 0]), np.column_stack([1 / offsets[:, 2], np.ones(len(offsets))]))
    spread = cv2.GaussianBlur(sums, (0, 0), 1.2) + 0.02 * cv2.GaussianBlur(sums, (0, 0), 4)
    spread += 1e-4 * sums.mean(axis=(0, 1))
    return cv2.resize(spread[..., 0] / spread[..., 1], pinhole.size, interpolation=cv2.INTER_LINEAR)


def _sharpened(
    nearness: Array, rays: Array, keyframe: Keyframe, earlier: Keyframe, pinhole: Pinhole
) -> tuple[Array, Array]:
    """Warp the earlier keyframe by the rough surface. What flow is left, along the line of parallax, is relief."""
    turned = (rays @ earlier.pose.world_from_camera).astype(np.float32)
    baseline = ((keyframe.pose.position - earlier.pose.position) @ earlier.pose.world_from_camera).astype(np.float32)
    offsets = nearness[..., None] * baseline
    there_px = pinhole.pixels(turned + offsets).astype(np.float32)
    parallax_px = (pinhole.pixels(turned + 1.1 * offsets).astype(np.float32) - there_px) / 0.1

    ours, theirs = (resize(each.view.contrast, pinhole.size) for each in (keyframe, earlier))
    warped = cv2.remap(theirs, there_px[..., 0], there_px[..., 1], cv2.INTER_LINEAR, borderValue=(0,))
    overlap = warped > 0
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    flow.setFinestScale(0)
    flow.setVariationalRefinementIterations(0)
    left = flow.calc(ours, np.where(overlap, warped, ours), None)  # type: ignore[call-overload]
    xs, ys = cv2.split(left + pixel_grid(pinhole.size))
    miss_px = cv2.remap(there_px, xs, ys, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) - there_px

    power = parallax_px[..., 0] ** 2 + parallax_px[..., 1] ** 2
    along = miss_px[..., 0] * parallax_px[..., 0] + miss_px[..., 1] * parallax_px[..., 1]
    across = miss_px[..., 0] * parallax_px[..., 1] - miss_px[..., 1] * parallax_px[..., 0]
    trusted = overlap & (across**2 < MOST_ACROSS_PX**2 * power)
    gain = trusted / (power + np.float32(FLOW_SIGMA_PX / SPREAD_SIGMA) ** 2)
    change = np.clip(cv2.medianBlur(gain * along, 5), -math.log(2), math.log(2))
    return nearness * np.exp(change), np.float32(UNTRIANGULATED) + cv2.blur(gain * power, (5, 5))
