"""Bundle adjustment of a few camera poses, the landmarks that they see, and the camera's calibration.

The world is odometry's own: x and y are level, z is down, and the unit of length is arbitrary. This is Gauss-Newton
with the landmarks eliminated, written out because it must take a few milliseconds on every frame.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from navmatch.core.types import Array
from navmatch.tracking.frames.views import distorted, squared_radius

NOISE_PX = 0.5
ROBUST_PX = (8.0, 3.0, 1.5, 1.0)  # the scale of the Cauchy loss, step by step
MOST_STEPS = 8
UNKNOWN_TILT_RAD = math.radians(6)
# How far the ground may tip from window to window. Two motions explain any flat ground, and the wrong one tips it.
HELD_SLOPE, FREE_SLOPE = 1e-3, 0.012
SETTLED_PX = 0.05
ALTIMETER_SIGMA_M = 0.6
CLIMB_ERROR = 0.2  # of a climb, since a barometer lags
# The calibration: the log of a factor on the focal length, the radial distortion that the user's calibration left,
# and the radians by which the camera's pitch and roll exceed the telemetry's.
FOCAL, RADIAL, PITCH, ROLL = range(4)


@dataclass(frozen=True, eq=False)
class Pose:
    position: Array
    world_from_camera: Array

    @property
    def yaw_rad(self) -> float:
        """Of the frame's top. Unlike the Euler angle, it stays steady however steeply the camera is tilted."""
        matrix = self.world_from_camera
        return math.atan2(matrix[1, 0] - matrix[0, 1], matrix[0, 0] + matrix[1, 1])


@dataclass(frozen=True, eq=False)
class Readings:
    """What instruments say of one pose: where down is in the camera's axes, and how high the camera is."""

    down: Array
    tilt_sigma_rad: Array  # of pitch and of roll
    altitude_m: float | None

    @property
    def unknown_tilt(self) -> Array:
        return self.tilt_sigma_rad > UNKNOWN_TILT_RAD


@dataclass(frozen=True, eq=False)
class Bundle:
    """K poses and N landmarks. `seen` is K x N x 2: rays' forward and right over their depth; NaN where not seen."""

    poses: tuple[Pose, ...]
    readings: tuple[Readings, ...]
    seen: Array
    points: Array
    level: Array  # each landmark's z as it was known before these poses,
    level_sigma: Array  # and how well
    calibration: Array
    calibration_before: Array
    calibration_information: Array


class Scale(NamedTuple):
    """Metres for each of odometry's units, and one sigma of that as a share."""

    metres: float
    error: float


@dataclass(frozen=True, eq=False)
class Solution:
    bundle: Bundle
    errors_px: Array  # K x N; NaN where not seen
    level_sigma: Array  # of each landmark, given the poses
    last_covariance: Array  # of the last pose's position and rotation, given the pose before it
    calibration_information: Array


def adjust(bundle: Bundle, focal_px: float, scale: Scale) -> Solution:
    """The first pose keeps its position and yaw, and the landmarks' earlier levels keep the scale."""
    for step in range(MOST_STEPS):
        robust_px = ROBUST_PX[min(step, len(ROBUST_PX) - 1)]
        system = _NormalEquations(bundle, focal_px, robust_px)
        system.add_instruments(bundle, scale)
        bundle, moved_rad = system.stepped(bundle)
        if step >= 2 and moved_rad * focal_px < SETTLED_PX:
            break
    misses = _projected(bundle)[1] - bundle.seen
    errors_px = focal_px * np.hypot(misses[..., 0], misses[..., 1])
    return system.solution(bundle, errors_px)


def _ahead_and_left(pose: Pose) -> Array:
    cos, sin = math.cos(pose.yaw_rad), math.sin(pose.yaw_rad)
    return np.array([[cos, sin], [sin, -cos]])


def _projected(bundle: Bundle) -> tuple[Array, Array, Array]:
    """Landmarks from each camera in the world's axes, where they appear, and their depths."""
    rotations = np.array([pose.world_from_camera for pose in bundle.poses])
    offsets = bundle.points - np.array([pose.position for pose in bundle.poses])[:, None]
    in_camera = offsets @ rotations
    depths = np.maximum(in_camera[..., 2:], 1e-6)
    tangents = distorted(in_camera[..., :2] / depths, bundle.calibration[RADIAL])
    return offsets, tangents * math.exp(bundle.calibration[FOCAL]), depths


class _NormalEquations:
    """Over six numbers for each pose (a move, then a turn about the world's axes), a slope, and the calibration.

    The slope is one that the landmarks' earlier levels may share. Without it they would hold the world's tilt where it
    was, and the telemetry's disagreement would be learnt as an error of the mount.
    """

    def __init__(self, bundle: Bundle, focal_px: float, robust_px: float) -> None:
        count, landmarks = bundle.seen.shape[:2]
        self._held_slope = np.zeros((2, 2))
        self._slope = slice(6 * count, 6 * count + 2)
        self._calibration = slice(6 * count + 2, 6 * count + 6)
        by_point, by_camera, pixel_misses = self._weighted_jacobians(bundle, focal_px, robust_px)

        # For each landmark, two rows for each view of it, and a last one for its earlier level.
        jacobian = np.zeros((landmarks, 2 * count + 1, self._calibration.stop))
        by_points = np.zeros((landmarks, 3, 2 * count + 1))
        misses = np.empty((landmarks, 2 * count + 1, 1))
        for index in range(count):
            rows = slice(2 * index, 2 * index + 2)
            jacobian[:, rows, 6 * index : 6 * index + 6] = by_camera[index, ..., :6]
            jacobian[:, rows, -4:-2] = by_camera[index, ..., 6:]
        by_points[..., :-1] = by_point.transpose(1, 3, 0, 2).reshape(landmarks, 3, -1)
        misses[:, :-1] = pixel_misses.transpose(1, 0, 2).reshape(landmarks, -1, 1)
        jacobian[:, -1, self._slope] = (bundle.points[:, :2] - bundle.poses[0].position[:2]) / bundle.level_sigma[
            :, None
        ]
        by_points[:, 2, -1] = 1 / bundle.level_sigma
        misses[:, -1, 0] = (bundle.level - bundle.points[:, 2]) / bundle.level_sigma

        point_information = by_points @ by_points.transpose(0, 2, 1)
        point_information += 1e-4 * bundle.level_sigma[:, None, None] ** -2 * np.eye(3)
        self._point_covariance = np.linalg.inv(point_information)
        coupling = by_points @ jacobian
        self._point_gain = self._point_covariance @ coupling
        self._point_step = (self._point_covariance @ (by_points @ misses))[..., 0]

        jacobian = jacobian.reshape(-1, jacobian.shape[2])
        coupling = coupling.reshape(-1, jacobian.shape[1])
        self._information = jacobian.T @ jacobian - coupling.T @ self._point_gain.reshape(coupling.shape)
        self._pull = jacobian.T @ misses.ravel() - coupling.T @ self._point_step.ravel()

    @staticmethod
    def _weighted_jacobians(bundle: Bundle, focal_px: float, robust_px: float) -> tuple[Array, Array, Array]:
        offsets, expected, depths = _projected(bundle)
        misses = bundle.seen - expected
        errors_px2 = focal_px**2 * (misses[..., :1] ** 2 + misses[..., 1:] ** 2)
        weights = np.nan_to_num(focal_px / NOISE_PX / np.sqrt(1 + errors_px2 / robust_px**2)) * (depths > 1e-6)
        axes = np.array([pose.world_from_camera.T for pose in bundle.poses])[:, None]
        zoom = math.exp(bundle.calibration[FOCAL])
        by_point = (zoom * axes[:, :, :2] - expected[..., None] * axes[:, :, 2:]) * (weights / depths)[..., None]
        by_turn = np.cross(by_point, offsets[:, :, None])
        by_focal = (expected * weights)[..., None]
        by_radial = by_focal * squared_radius(expected)[..., None]
        return (
            by_point,
            np.concatenate([-by_point, by_turn, by_focal, by_radial], axis=3),
            np.nan_to_num(misses) * weights,
        )

    def add_instruments(self, bundle: Bundle, scale: Scale) -> None:
        for index, (pose, readings) in enumerate(zip(bundle.poses, bundle.readings, strict=True)):
            self._add_tilt(index, pose, readings, bundle.calibration)
            self._add_altitude(index, bundle, scale)
        self._information[self._calibration, self._calibration] += bundle.calibration_information
        self._pull[self._calibration] += bundle.calibration_information @ (
            bundle.calibration_before - bundle.calibration
        )
        # Along an axis whose tilt no instrument gives, the earlier levels are all that holds it.
        axes = _ahead_and_left(bundle.poses[-1])
        held_rad = np.where(bundle.readings[-1].unknown_tilt, HELD_SLOPE, FREE_SLOPE)
        self._held_slope = axes.T / held_rad**2 @ axes
        self._information[self._slope, self._slope] += self._held_slope
        held = [0, 1, 2, 5]
        self._information[held, held] += 1e6 * self._information.diagonal().max()
        self._information += 1e-6 * np.eye(len(self._pull))

    def _add_tilt(self, index: int, pose: Pose, readings: Readings, calibration: Array) -> None:
        ahead_and_left = _ahead_and_left(pose)
        lean = ahead_and_left @ (pose.world_from_camera @ readings.down)[:2]
        jacobian = np.zeros((2, len(self._pull)))
        jacobian[:, 6 * index + 3 : 6 * index + 5] = ahead_and_left @ [[0, 1], [-1, 0]]
        jacobian[:, -2:] = -np.eye(2)
        self._add(jacobian, calibration[PITCH:] - lean, readings.tilt_sigma_rad)

    def _add_altitude(self, index: int, bundle: Bundle, scale: Scale) -> None:
        """A level flight shows which way is level, whatever the scale. In a climb the scale's error hides that."""
        first_m, altitude_m = bundle.readings[0].altitude_m, bundle.readings[index].altitude_m
        if index == 0 or first_m is None or altitude_m is None:
            return
        climb_m = altitude_m - first_m
        sigma_m = ALTIMETER_SIGMA_M + (CLIMB_ERROR + 3 * scale.error) * abs(climb_m)
        jacobian = np.zeros((1, len(self._pull)))
        jacobian[0, 6 * index + 2] = -scale.metres
        climbed_m = (bundle.poses[0].position[2] - bundle.poses[index].position[2]) * scale.metres
        self._add(jacobian, np.array([climb_m - climbed_m]), np.array([sigma_m]))

    def _add(self, jacobian: Array, misses: Array, sigmas: Array) -> None:
        """An instrument that is far off counts for less and less."""
        weights = 1 / (sigmas**2 + (misses / 3) ** 2)
        self._information += jacobian.T * weights @ jacobian
        self._pull += jacobian.T @ (weights * misses)

    def stepped(self, bundle: Bundle) -> tuple[Bundle, float]:
        """The bundle after one step, and by about what angle that moved the last view."""
        change = np.linalg.solve(self._information, self._pull)
        point_change = self._point_step - self._point_gain @ change
        # A landmark with little parallax could overshoot to behind the camera.
        ranges = np.linalg.norm(bundle.points - bundle.poses[-1].position, axis=1, keepdims=True)
        point_change /= np.maximum(1, np.linalg.norm(point_change, axis=1, keepdims=True) / (0.3 * ranges))
        moves = change[: self._slope.start].reshape(-1, 2, 3)
        poses = tuple(
            Pose(pose.position + move, cv2.Rodrigues(turn)[0] @ pose.world_from_camera)
            for pose, (move, turn) in zip(bundle.poses, moves, strict=True)
        )
        moved = replace(
            bundle, poses=poses, points=bundle.points + point_change, calibration=bundle.calibration + change[-4:]
        )
        return moved, float(np.linalg.norm(moves[-1, 0]) / np.median(ranges) + np.linalg.norm(moves[-1, 1]))

    def solution(self, bundle: Bundle, errors_px: Array) -> Solution:
        measured = self._information.copy()
        measured[self._slope, self._slope] -= 0.999 * self._held_slope
        covariance = np.linalg.inv(measured)
        last = slice(self._slope.start - 6, self._slope.start)
        return Solution(
            bundle,
            errors_px,
            np.sqrt(self._point_covariance[:, 2, 2]),
            np.linalg.inv(self._information[last, last]),
            np.linalg.inv(covariance[self._calibration, self._calibration]),
        )
