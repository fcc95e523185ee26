"""A sliding window of keyframes, their landmarks and the latest frame.

Corners are followed from the latest keyframe, and a window of keyframes is adjusted together with each new frame. A
run of odometry starts with the camera at the origin, one unit above the ground, with a yaw of 0.
"""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from navmatch.core.geometry import apply
from navmatch.core.types import Array
from navmatch.tracking.frames.views import Pinhole, View
from navmatch.tracking.odometry import flow
from navmatch.tracking.odometry.bundle import FOCAL, RADIAL, Bundle, Pose, Readings, Scale, Solution, adjust

KEYFRAMES = 5
KEYFRAME_BASELINE = 0.06  # heights
STEREO_BASELINE = 0.18  # heights; further apart, roofs hide too much
KEYFRAME_SHARE = 0.65  # of the landmarks; with fewer still in sight, a keyframe adds new ones
INLIER_PX = 1.5
MIN_INLIERS = 15
PLAINLY_FOLLOWED = 0.5  # of the landmarks that should be in sight; with fewer, the motion is also searched for
MIN_SPREAD = 0.07  # of the view; the inliers' deviation across their narrow way
FLATTEST_RAY = 0.25  # the sine of its angle below the horizon
NEW_LEVEL_SIGMA, BEST_LEVEL_SIGMA = 0.4, 0.02  # heights
TRIANGULATED = 0.065  # heights, of a landmark's level
SCALE_LOST, SCALE_HELD = 0.08, 0.4  # shares of the landmarks that are triangulated
TIPPED_RAD, LEAST_LEVELLING = math.radians(2), 0.025
GROUND_SHARE = 0.65  # ground is level more nearly than an aircraft is
CALIBRATION_SHARE = 0.1  # of a window's information that is kept, since windows overlap and their errors persist
BEST_CALIBRATION = np.array([0.005, 0.005, math.radians(0.3), math.radians(0.3)])


@dataclass(frozen=True, eq=False)
class Calibration:
    """The log of a factor on the focal length, and what the telemetry's pitch and roll are off, in radians."""

    values: Array
    information: Array


@dataclass(frozen=True, eq=False)
class Keyframe:
    view: View
    pose: Pose


@dataclass(frozen=True, eq=False)
class Step:
    """One frame that was followed."""

    view: View
    solution: Solution
    inliers: int
    expected: int  # landmarks that should have been in sight

    @property
    def pose(self) -> Pose:
        return self.solution.bundle.poses[-1]


class Odometry:
    """`of_ground` follows the ground at the frame's centre rather than the camera, whose lens is then not known."""

    def __init__(
        self, view: View, readings: Readings, pinhole: Pinhole, calibration: Calibration, of_ground: bool
    ) -> None:
        self._nominal = pinhole
        self.pose = Pose(np.zeros(3), levelled(readings.down, 0.0))
        self.ground_z = 1.0
        self.keyframe = Keyframe(view, self.pose)
        self.keyframes = 1
        self.levellings = 0
        self.scale_breaks = 0
        self._scale_held = False
        self.of_ground = of_ground
        self.shifted = False  # whether earlier keyframes no longer fit the latest, in tilt or in scale
        self._views = [view]
        self._window = Bundle(
            poses=(self.pose,),
            readings=(readings,),
            seen=np.empty((1, 0, 2)),
            points=np.empty((0, 3)),
            level=np.empty(0),
            level_sigma=np.empty(0),
            calibration=calibration.values,
            calibration_before=calibration.values,
            calibration_information=calibration.information,
        )
        self._add_landmarks()
        self.surface_points = self._window.points

    @property
    def pinhole(self) -> Pinhole:
        found = self._window.calibration
        return Pinhole(self._nominal.size, self._nominal.focal_px * math.exp(found[FOCAL]), found[RADIAL])

    @property
    def calibration(self) -> Calibration:
        return Calibration(self._window.calibration_before, self._window.calibration_information)

    @property
    def height(self) -> float:
        """Above the ground that is in sight."""
        return max(self.ground_z - float(self.pose.position[2]), 1e-3)

    def followed_point(self, pose: Pose) -> Array:
        if not self.of_ground:
            return pose.position
        axis = pose.world_from_camera[:, 2]
        return pose.position + axis / max(axis[2], FLATTEST_RAY) * (self.ground_z - pose.position[2])

    def follow(self, view: View, readings: Readings, move: Array, turn_rad: float, scale: Scale) -> Step | None:
        """The view's pose, given the move and turn that are expected since the last frame. Nothing is kept yet."""
        rotation = _about_z(turn_rad) @ self.pose.world_from_camera
        if not readings.unknown_tilt.any():
            rotation = levelled(readings.down, self.pose.yaw_rad + turn_rad)
        guess = Pose(self.pose.position + move, rotation)
        step = self._follow_from(guess, view, readings, scale)
        if step and step.inliers >= PLAINLY_FOLLOWED * step.expected:
            return step
        found = self._searched(view, rotation)
        other = self._follow_from(found, view, readings, scale) if found else None
        return max(filter(None, (step, other)), key=lambda each: each.inliers, default=None)

    def advance(self, step: Step) -> bool:
        """Take a step. True if its view has become the keyframe."""
        self.pose = step.pose
        baseline = np.linalg.norm(step.pose.position - self.keyframe.pose.position) / self.height
        if baseline < KEYFRAME_BASELINE and step.inliers > KEYFRAME_SHARE * len(self._in_keyframe):
            return False
        self._keep(step)
        return True

    def stereo_partner(self) -> Keyframe | None:
        """The earlier keyframe that best shows the latest one's relief: far enough away, with the same ground."""
        window = self._window
        if len(window.poses) < 2:
            return None
        seen = np.isfinite(window.seen[..., 0])
        shared = (seen[:-1] & seen[-1]).sum(axis=1)
        positions = np.array([pose.position for pose in window.poses])
        baselines = np.linalg.norm(positions[:-1] - positions[-1], axis=1) / self.height
        best = int(np.argmax(np.minimum(baselines, STEREO_BASELINE) * shared))
        return Keyframe(self._views[best], window.poses[best])

    def homography(self, pose: Pose) -> Array:
        """From the keyframe's pixels to those of a view from `pose`, for level ground."""
        return self._pixel_from_ground(pose) @ np.linalg.inv(self._pixel_from_ground(self.keyframe.pose))

    def _pixel_from_ground(self, pose: Pose) -> Array:
        x, y, z = pose.position
        offset_from_ground = np.array([[1, 0, -x], [0, 1, -y], [0, 0, max(self.ground_z - z, 0.05 * self.height)]])
        return self.pinhole.pixel_from_ray @ pose.world_from_camera.T @ offset_from_ground

    @property
    def _in_keyframe(self) -> Array:
        return np.flatnonzero(np.isfinite(self._window.seen[-1, :, 0]))

    def _follow_from(self, guess: Pose, view: View, readings: Readings, scale: Scale) -> Step | None:
        window, followed = self._window, self._in_keyframe
        keyframe_px = apply(self._nominal.pixel_from_ray, window.seen[-1, followed])
        expected_px = self.pinhole.pixels((window.points[followed] - guess.position) @ guess.world_from_camera)
        found_px = flow.follow(self.keyframe.view, view, self.homography(guess), keyframe_px, expected_px)
        found = np.isfinite(found_px[:, 0])
        if found.sum() < MIN_INLIERS:
            return None
        pose = self._placed(window.points[followed[found]], found_px[found], guess.world_from_camera)
        if pose is None:
            return None
        seen = np.full((1, len(window.points), 2), np.nan)
        seen[0, followed] = self._nominal.rays(found_px)[:, :2]
        grown = replace(
            window,
            poses=(*window.poses, pose),
            readings=(*window.readings, readings),
            seen=np.concatenate([window.seen, seen]),
        )
        solution = adjust(grown, self._nominal.focal_px, scale)
        if self.of_ground:
            solution = replace(solution, bundle=self._on_the_same_ground(solution.bundle))
        inliers_px = found_px[solution.errors_px[-1, followed] < INLIER_PX]
        if len(inliers_px) < MIN_INLIERS or not _spread(inliers_px / view.picture.size):
            return None
        return Step(view, solution, len(inliers_px), int(flow.within(view, expected_px).sum()))

    def _on_the_same_ground(self, bundle: Bundle) -> Bundle:
        """A better tilt swings the ground about the camera. If the ground is followed, the camera moves instead."""
        shift = self.followed_point(self.keyframe.pose) - self.followed_point(bundle.poses[-2])
        poses = tuple(Pose(pose.position + shift, pose.world_from_camera) for pose in bundle.poses)
        return replace(bundle, poses=poses, points=bundle.points + shift)

    def _placed(self, points: Array, pixels: Array, rotation: Array) -> Pose | None:
        """A first pose, from where the points would lie on level ground."""
        rays = self.pinhole.rays(pixels) @ rotation.T
        below = points[:, 2:] - self.pose.position[2]
        return self._moved_to_fit(rays[:, :2] / np.maximum(rays[:, 2:], 0.05) * below, points[:, :2], rotation)

    def _searched(self, view: View, rotation: Array) -> Pose | None:
        """A pose after a motion that was not expected."""
        pose = self.keyframe.pose
        ours, theirs = flow.ground_pairs((view, self.keyframe.view), (rotation, pose.world_from_camera), self.pinhole)
        if len(ours) < flow.MIN_PAIRS:
            return None
        ground = pose.position[:2] + theirs * (self.ground_z - pose.position[2])
        return self._moved_to_fit(ours * self.height, ground, rotation)

    def _moved_to_fit(self, offsets: Array, ground: Array, rotation: Array) -> Pose | None:
        """`offsets` are where points would lie from the camera, had it kept its height and turned to `rotation`."""
        fit, agree = cv2.estimateAffinePartial2D(offsets, ground.copy(), ransacReprojThreshold=0.06 * self.height)
        if fit is None or agree.sum() < flow.MIN_PAIRS or not 0.4 < (zoom := math.hypot(*fit[:, 0])) < 2.5:
            return None
        position = np.array([*fit[:, 2], self.ground_z - zoom * self.height])
        return Pose(position, _about_z(math.atan2(fit[1, 0], fit[0, 0])) @ rotation)

    def _keep(self, step: Step) -> None:
        solution = step.solution
        seen = np.where(solution.errors_px[..., None] < INLIER_PX, solution.bundle.seen, np.nan)
        window = replace(solution.bundle, seen=seen)
        in_sight = np.isfinite(seen[-1, :, 0])
        measured = np.minimum(solution.level_sigma, window.level_sigma) < TRIANGULATED * self.height
        rescaled = self._note_scale(float(measured[in_sight].mean()))
        window = self._levelled_by_ground(window, in_sight & measured)
        self.pose = window.poses[-1]
        self.keyframes += 1
        tip = window.poses[-2].world_from_camera @ self.keyframe.pose.world_from_camera.T
        self.shifted = rescaled or bool(tip[2, 2] < math.cos(TIPPED_RAD))
        # Without parallax, as in a turn on the spot, noise would draw the landmarks toward the camera.
        self.surface_points = window.points[in_sight]
        if (in_sight & measured).sum() >= MIN_INLIERS:
            self.ground_z = float(np.median(np.where(measured, window.points[:, 2], window.level)[in_sight]))
        if len(window.poses) >= KEYFRAMES:
            window = self._without_oldest(window, solution)
        kept = in_sight | (np.isfinite(window.seen[..., 0]).sum(axis=0) >= 3)
        self._window = replace(
            window,
            seen=window.seen[:, kept],
            points=window.points[kept],
            level=window.level[kept],
            level_sigma=window.level_sigma[kept],
        )
        self._views = [*self._views, step.view][-len(window.poses) :]
        self.keyframe = Keyframe(step.view, self.pose)
        self._add_landmarks()

    def _note_scale(self, triangulated_share: float) -> bool:
        """Triangulated landmarks carry the scale. True when it has been lost with them, and is now held again."""
        if self._scale_held and triangulated_share < SCALE_LOST:
            self._scale_held = False
            self.scale_breaks += 1
        elif not self._scale_held and triangulated_share > SCALE_HELD:
            self._scale_held = True
            if self.scale_breaks:
                self.scale_breaks += 1
                return True
        return False

    def _levelled_by_ground(self, window: Bundle, triangulated: Array) -> Bundle:
        """Where no instrument gives a tilt, tip the world, less each time, toward level ground and level flight."""
        unknown = window.readings[-1].unknown_tilt
        if not unknown.any() or triangulated.sum() < 2 * MIN_INLIERS:
            return window
        last = window.poses[-1]
        to_heading = _about_z(-last.yaw_rad)
        ground = (window.points[triangulated] - last.position) @ to_heading.T
        slopes = np.linalg.lstsq(np.column_stack([ground[:, :2], np.ones(len(ground))]), ground[:, 2])[0][:2]
        self.levellings += 1
        by_aircraft = (to_heading @ last.world_from_camera @ window.readings[-1].down)[:2] * -1
        wanted = GROUND_SHARE * np.arctan(slopes) + (1 - GROUND_SHARE) * by_aircraft
        ahead, right = wanted * unknown * max(1 / self.levellings, LEAST_LEVELLING)
        tip = cv2.Rodrigues(to_heading.T @ [-right, ahead, 0])[0]
        pivot = self.followed_point(last)
        points = pivot + (window.points - pivot) @ tip.T
        poses = tuple(
            Pose(pivot + tip @ (pose.position - pivot), tip @ pose.world_from_camera) for pose in window.poses
        )
        return replace(window, poses=poses, points=points, level=window.level + points[:, 2] - window.points[:, 2])

    def _without_oldest(self, window: Bundle, solution: Solution) -> Bundle:
        """What the oldest keyframe knew stays on, in the levels of its landmarks and in the calibration."""
        its_own = np.isfinite(window.seen[0, :, 0]) & (solution.level_sigma < TRIANGULATED * self.height)
        sigmas = np.minimum(np.maximum(3 * solution.level_sigma, BEST_LEVEL_SIGMA * self.height), window.level_sigma)
        information = window.calibration_information
        gained = CALIBRATION_SHARE * (solution.calibration_information - information)
        pull = information @ window.calibration_before + CALIBRATION_SHARE * (
            solution.calibration_information @ window.calibration - information @ window.calibration_before
        )
        covariance = np.linalg.inv(information + gained)
        values = covariance @ pull
        covariance += np.diag(np.maximum(BEST_CALIBRATION**2 - covariance.diagonal(), 0))
        return replace(
            window,
            poses=window.poses[1:],
            readings=window.readings[1:],
            seen=window.seen[1:],
            level=np.where(its_own, window.points[:, 2], window.level),
            level_sigma=np.where(its_own, sigmas, window.level_sigma),
            calibration_before=values,
            calibration_information=np.linalg.inv(covariance),
        )

    def _add_landmarks(self) -> None:
        window, pose = self._window, self.keyframe.pose
        taken_px = apply(self._nominal.pixel_from_ray, window.seen[-1, self._in_keyframe])
        pixels = flow.new_corners(self.keyframe.view, taken_px)
        rays = self.pinhole.rays(pixels) @ pose.world_from_camera.T
        steep = rays[:, 2] > FLATTEST_RAY * np.linalg.norm(rays, axis=1)
        points = pose.position + rays[steep] / rays[steep, 2:] * self.height
        seen = np.full((len(window.poses), len(points), 2), np.nan)
        seen[-1] = self._nominal.rays(pixels[steep])[:, :2]
        self._window = replace(
            window,
            seen=np.concatenate([window.seen, seen], axis=1),
            points=np.concatenate([window.points, points]),
            level=np.concatenate([window.level, points[:, 2]]),
            level_sigma=np.concatenate([window.level_sigma, np.full(len(points), NEW_LEVEL_SIGMA * self.height)]),
        )


def levelled(down: Array, yaw_rad: float) -> Array:
    """The rotation of a camera that sees down along `down`, and has this yaw."""
    axis = np.cross(down, [0, 0, 1.0])
    angle = math.atan2(np.linalg.norm(axis), down[2])
    return _about_z(yaw_rad) @ cv2.Rodrigues(axis * angle / max(float(np.linalg.norm(axis)), 1e-12))[0]


def _about_z(angle_rad: float) -> Array:
    cos, sin = math.cos(angle_rad), math.sin(angle_rad)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _spread(points: Array) -> bool:
    return bool(np.linalg.eigvalsh(np.cov(points.T))[0] > MIN_SPREAD**2)
