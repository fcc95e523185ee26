"""A calibrated camera. Its axes are the aircraft's: forward at the top of the frame, right, and down."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from navmatch.core.errors import InputError
from navmatch.core.geometry import same_shape, zoom
from navmatch.core.types import Array, Size

BODY_FROM_OPTICAL = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])  # OpenCV's axes are right, back and down
WIDEST_RAD = 1.4  # from a fisheye's axis
UNTIL_CONVERGED = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-8


def rotation(heading_deg: float, pitch_deg: float, roll_deg: float) -> Array:
    """Z-Y-X: from the body's forward, right, down to north, east, down."""
    (ch, cp, cr), (sh, sp, sr) = (f(np.radians([heading_deg, pitch_deg, roll_deg])) for f in (np.cos, np.sin))
    about_z = np.array([[ch, -sh, 0], [sh, ch, 0], [0, 0, 1]])
    return about_z @ np.array([[cp, 0, sp], [0, 1, 0], [-sp, 0, cp]]) @ np.array([[1, 0, 0], [0, cr, -sr], [0, sr, cr]])


def attitude_of(matrix: Array) -> tuple[float, float, float]:
    """The inverse of `rotation`: heading, pitch and roll in degrees."""
    heading, roll = np.arctan2(matrix[1, 0], matrix[0, 0]), np.arctan2(matrix[2, 1], matrix[2, 2])
    pitch = -np.arcsin(np.clip(matrix[2, 0], -1, 1))
    return float(np.degrees(heading) % 360), float(np.degrees(pitch)), float(np.degrees(roll))


def gimbal_attitude(yaw_deg: float, pitch_deg: float, roll_deg: float) -> tuple[float, float, float]:
    """Our heading, pitch and roll for a gimbal's, whose camera looks forward at a pitch of 0 and down at -90."""
    return attitude_of(rotation(yaw_deg, pitch_deg, roll_deg) @ rotation(0, 90, 0))


@dataclass(frozen=True, eq=False)
class Camera:
    """`mount_deg` is the camera's yaw, pitch and roll in the airframe: (0, 20, 0) looks 20 degrees ahead."""

    size: Size
    matrix: Array
    distortion: tuple[float, ...] = ()
    fisheye: bool = False
    mount_deg: tuple[float, float, float] = (0.0, 0.0, 0.0)
    focal_error: float = 0.02  # one sigma, as a share of the focal length

    def __post_init__(self) -> None:
        matrix, (width, height) = np.array(self.matrix, float), self.size
        if matrix.shape != (3, 3) or not np.isfinite([*matrix.flat, *self.distortion, *self.mount_deg]).all():
            raise InputError("a calibration needs a 3 x 3 camera matrix, and finite numbers throughout")
        if not np.allclose([matrix[1, 0], *matrix[2]], [0, 0, 0, 1]):
            raise InputError("the camera matrix must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]; is it transposed?")
        if not all(0.05 * max(width, height, 1) < focal < 1000 * width for focal in matrix.diagonal()[:2]):
            raise InputError(f"a focal length of {matrix[0, 0]:g} does not suit {width} x {height} px; it is in pixels")
        if not (0 < matrix[0, 2] < width and 0 < matrix[1, 2] < height):
            raise InputError(f"the principal point lies outside the frame of {width} x {height} px")
        if len(self.distortion) not in ((4,) if self.fisheye else (0, 4, 5, 8, 12, 14)):
            raise InputError(f"{len(self.distortion)} distortion coefficients do not suit this lens model")
        object.__setattr__(self, "matrix", matrix)

    @property
    def focal_px(self) -> float:
        return float(np.sqrt(self.matrix[0, 0] * self.matrix[1, 1]))

    @property
    def _coefficients(self) -> Array:
        return np.array(self.distortion or [0] * 4, float)

    def resized(self, size: Size) -> "Camera":
        """The same camera at the size that a frame really has."""
        if not same_shape(size, self.size):
            raise InputError(
                f"the frame is {size[0]} x {size[1]} px, and the calibration is for {self.size[0]} x {self.size[1]} px;"
                " a cropped or turned frame needs a calibration of its own"
            )
        return replace(self, size=size, matrix=zoom(*np.divide(size, self.size)) @ self.matrix)

    def rays(self, pixels: Array) -> Array:
        """Where pixels (N x 2) look, in the airframe's forward, right and down."""
        points, lens = np.array(pixels, float).reshape(-1, 1, 2), cv2.fisheye if self.fisheye else cv2
        points = self._within_sight(points) if self.fisheye else points
        flat = lens.undistortPoints(points, self.matrix, self._coefficients, criteria=UNTIL_CONVERGED).reshape(-1, 2)
        return np.column_stack([flat, np.ones(len(flat))]) @ (rotation(*self.mount_deg) @ BODY_FROM_OPTICAL).T

    def _within_sight(self, points: Array) -> Array:
        """OpenCV puts rays on a plane, so one that looks past a right angle would come out on the other side."""
        scale, middle = self.matrix.diagonal()[:2], self.matrix[:2, 2]
        reach = WIDEST_RAD * np.polyval([*self.distortion[::-1], 1], WIDEST_RAD**2)
        radii = np.linalg.norm((points - middle) / scale, axis=-1, keepdims=True)
        return points if reach <= 0 else middle + (points - middle) * reach / np.maximum(radii, reach)

    def pixels(self, rays: Array) -> Array:
        """The inverse of `rays`."""
        optical, lens = rays @ rotation(*self.mount_deg) @ BODY_FROM_OPTICAL, cv2.fisheye if self.fisheye else cv2
        points = lens.projectPoints(optical[:, None], np.zeros(3), np.zeros(3), self.matrix, self._coefficients)[0]
        return points.reshape(-1, 2)

    def maps(self, rays_from_view: Array, size: Size) -> tuple[Array, Array]:
        """For `cv2.remap`: the pixel that each pixel of a view sees, given the view's rays in the airframe."""
        view_from_optical = np.linalg.inv(rays_from_view) @ rotation(*self.mount_deg) @ BODY_FROM_OPTICAL
        lens, coefficients = cv2.fisheye if self.fisheye else cv2, self._coefficients
        xs, ys = lens.initUndistortRectifyMap(
            self.matrix, coefficients, np.eye(3), view_from_optical, size, cv2.CV_32FC1
        )
        return xs, ys
