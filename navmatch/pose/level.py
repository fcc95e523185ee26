"""A frame as a camera without distortion, looking straight down from the same place, would have seen it."""

import math

import cv2
import numpy as np

from navmatch.core.camera import Camera, rotation
from navmatch.core.errors import InputError
from navmatch.core.geometry import apply, bounds, centre, grid, zoom
from navmatch.core.priors import Prior
from navmatch.core.types import Array, Size
from navmatch.imagery.pixels import Picture
from navmatch.imagery.sources import Source
from navmatch.pose.attitude import camera_attitude

MAX_TILT_DEG = 65  # of the frame's centre
MAX_REACH = 1.35  # heights, from the ground under the frame's centre; further off, ground is too coarse to match


class TooSteepError(InputError):
    """The camera looks too near the horizon. In flight that passes, so the tracker only skips the frame."""


class Levelling:
    """The top of the level view is the aircraft's heading. `rays_from_view` gives forward, right and down."""

    def __init__(self, camera: Camera, roll_deg: float, pitch_deg: float) -> None:
        self.camera = camera
        self.roll_deg = roll_deg
        self.pitch_deg = pitch_deg
        self.level_from_body = rotation(0, pitch_deg, roll_deg)
        axis = self._rays(centre(camera.size))[0]
        tilt_deg = math.degrees(math.acos(min(1.0, axis[2])))
        if tilt_deg > MAX_TILT_DEG:
            raise TooSteepError(
                f"the camera looks {tilt_deg:.0f} degrees from straight down, and the limit is {MAX_TILT_DEG}"
            )
        self.focal_px = camera.focal_px * float(axis[2]) ** 1.5  # keeps the scale at the frame's centre
        outline = self._outline(axis[:2] / axis[2])
        (back, left), (ahead, right) = bounds(outline)
        self.size: Size = round((right - left) * self.focal_px), round((ahead - back) * self.focal_px)
        step = 1 / self.focal_px
        self.rays_from_view = np.array([[0, -step, ahead - step / 2], [step, 0, left + step / 2], [0, 0, 1]])
        self.outline_px = apply(np.linalg.inv(self.rays_from_view), outline)

    @classmethod
    def under(cls, prior: Prior, camera: Camera) -> "Levelling":
        """By the prior's angles, which are the airframe's or else a gimbal's, to which no mount is added."""
        if not prior.gimballed:
            return cls(camera, prior.roll_deg or 0, prior.pitch_deg or 0)
        attitude = camera_attitude(prior, camera)
        return cls(camera.unmounted(), attitude.roll_deg, attitude.pitch_deg)

    @property
    def offset(self) -> Array:
        """The view's centre, in heights forward and right of the aircraft."""
        return apply(self.rays_from_view, centre(self.size))

    def offset_north_east(self, heading_deg: float) -> Array:
        """The view's centre, in heights north and east of an aircraft with this heading."""
        return np.asarray(rotation(heading_deg, 0, 0)[:2, :2] @ self.offset)

    def body_rays(self, view_px: Array) -> Array:
        return np.column_stack([apply(self.rays_from_view, view_px), np.ones(len(view_px))]) @ self.level_from_body

    def view_px(self, frame_px: Array) -> Array:
        rays = self._rays(frame_px)
        return apply(np.linalg.inv(self.rays_from_view), rays[:, :2] / rays[:, 2:])

    def frame_px(self, view_px: Array) -> Array:
        return self.camera.pixels(self.body_rays(view_px))

    def view_from_frame(self) -> Array:
        """The nearest homography; exact where the lens has no distortion."""
        points = grid(self.camera.size, 7)
        if self.camera.fisheye:  # no homography comes near its edges
            points = (points + centre(self.camera.size)) / 2
        points = points[self._rays(points)[:, 2] > 0.2]
        return np.asarray(cv2.findHomography(points, self.view_px(points))[0])

    def _outline(self, middle: Array) -> Array:
        """The frame's edge on the ground, in heights forward and right, cut off at `MAX_REACH` from `middle`."""
        points = grid(self.camera.size, 9).reshape(9, 9, 2)
        top, right, bottom, left = points[0], points[1:, -1], points[-1, -2::-1], points[-2:0:-1, 0]
        rays = self._rays(np.vstack([top, right, bottom, left]))
        return np.clip(rays[:, :2] / np.maximum(rays[:, 2:], 0.02), middle - MAX_REACH, middle + MAX_REACH)

    def _rays(self, frame_px: Array) -> Array:
        rays = self.camera.rays(frame_px) @ self.level_from_body.T
        return rays / np.linalg.norm(rays, axis=1, keepdims=True)


class Levelled(Source):
    def __init__(self, source: Source, levelling: Levelling) -> None:
        super().__init__(levelling.size)
        self._source = source
        self._levelling = levelling
        covered = cv2.contourArea(levelling.outline_px.astype(np.float32)) / math.prod(self.size)
        self.coverage = min(1.0, max(covered, 0.05))

    def _make(self, size: Size) -> Picture:
        view_from_picture = zoom(*np.divide(self.size, size))
        picture = self._source.scaled(min(1.0, 1.2 / view_from_picture[0, 0]))
        rays_from_picture = self._levelling.level_from_body.T @ self._levelling.rays_from_view @ view_from_picture
        xs, ys = self._levelling.camera.maps(rays_from_picture, size)
        picture_from_frame = zoom(*np.divide(picture.size, self._source.size)).astype(np.float32)
        xs = xs * picture_from_frame[0, 0] + picture_from_frame[0, 2]
        ys = ys * picture_from_frame[1, 1] + picture_from_frame[1, 2]
        pixels = cv2.remap(picture.with_nan(), xs, ys, cv2.INTER_CUBIC, borderValue=math.nan)
        # Past the frame's edge, a lens polynomial folds back and would show the frame a second time.
        outline = np.rint(apply(np.linalg.inv(view_from_picture), self._levelling.outline_px)).astype(np.int32)
        pixels[cv2.fillPoly(np.zeros(size[::-1], np.uint8), [outline], 1) == 0] = np.nan
        return Picture.of(pixels)
