"""A calibrated camera. Its axes are the aircraft's: forward at the top of the frame, right, and down."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from navmatch.core.errors import InputError, check_range
from navmatch.core.geometry import centre, same_shape, shift, similarity, zoom
from navmatch.core.types import Array, Size

BODY_FROM_OPTICAL = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])  # OpenCV's axes are right, back and down
WIDEST_RAD = 1.4  # from a fisheye's axis
UNTIL_CONVERGED = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-8
DIAGONAL_35_MM = math.hypot(36, 24)
# One sigma of a focal length, as a share of it, by where it came from.
CALIBRATED_FOCAL_ERROR = 0.02  # a file may hold the maker's figure, and focus and temperature move a measured one
FACTORY_FOCAL_ERROR = 0.01  # measured for this very lens, and written into each picture
NOMINAL_FOCAL_ERROR = 0.05  # a data sheet's field of view or a 35 mm equivalent: rounded, and blind to a video's crop
NOMINAL_CENTRE_ERROR = 0.01  # how far a lens's axis lies from the middle of its sensor, in focal lengths


def rotation(heading_deg: float, pitch_deg: float, roll_deg: float) -> Array:
    """Z-Y-X: from the body's forward, right, down to north, east, down."""
    angles = np.radians([heading_deg, pitch_deg, roll_deg])
    cos_h, cos_p, cos_r = np.cos(angles)
    sin_h, sin_p, sin_r = np.sin(angles)
    about_z = np.array([[cos_h, -sin_h, 0], [sin_h, cos_h, 0], [0, 0, 1]])
    about_y = np.array([[cos_p, 0, sin_p], [0, 1, 0], [-sin_p, 0, cos_p]])
    about_x = np.array([[1, 0, 0], [0, cos_r, -sin_r], [0, sin_r, cos_r]])
    return about_z @ about_y @ about_x


def attitude_of(matrix: Array) -> tuple[float, float, float]:
    """The inverse of `rotation`: heading, pitch and roll in degrees."""
    heading = math.atan2(matrix[1, 0], matrix[0, 0])
    pitch = -math.asin(np.clip(matrix[2, 0], -1, 1))
    roll = math.atan2(matrix[2, 1], matrix[2, 2])
    return math.degrees(heading) % 360, math.degrees(pitch), math.degrees(roll)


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
    focal_error: float = CALIBRATED_FOCAL_ERROR  # one sigma, as a share of the focal length
    centre_error: float = 0.0  # one sigma of the principal point, in focal lengths

    def __post_init__(self) -> None:
        matrix = np.array(self.matrix, float)
        width, height = self.size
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
        check_range("focal_error", self.focal_error, 0, 1)
        check_range("centre_error", self.centre_error, 0, 1)
        object.__setattr__(self, "matrix", matrix)

    @classmethod
    def from_focal(cls, size: Size, focal_px: float, focal_error: float = NOMINAL_FOCAL_ERROR) -> "Camera":
        """A pinhole whose axis goes through the middle of the frame."""
        x, y = centre(size)
        matrix = np.array([[focal_px, 0, x], [0, focal_px, y], [0, 0, 1]])
        return cls(size, matrix, focal_error=focal_error, centre_error=NOMINAL_CENTRE_ERROR)

    @classmethod
    def from_hfov(cls, size: Size, hfov_deg: float) -> "Camera":
        """A pinhole that sees `hfov_deg` across the frame's width."""
        half_angle = math.radians(check_range("hfov", hfov_deg, 1, 160)) / 2
        return cls.from_focal(size, size[0] / 2 / math.tan(half_angle))

    @classmethod
    def from_35mm(cls, size: Size, equivalent_mm: float, digital_zoom: float = 1.0) -> "Camera":
        """A pinhole from a 35 mm equivalent focal length, which refers to the diagonal of the whole sensor."""
        long_side, short_side = max(size), min(size)
        if short_side < 0.6 * long_side:  # a 16:9 frame is cut from a sensor of about 4:3
            short_side = round(0.75 * long_side)
        return cls.from_focal(size, digital_zoom * equivalent_mm * math.hypot(long_side, short_side) / DIAGONAL_35_MM)

    @property
    def focal_px(self) -> float:
        return float(np.sqrt(self.matrix[0, 0] * self.matrix[1, 1]))

    @property
    def _coefficients(self) -> Array:
        return np.array(self.distortion or [0] * 4, float)

    @property
    def _body_from_optical(self) -> Array:
        return rotation(*self.mount_deg) @ BODY_FROM_OPTICAL

    def unmounted(self) -> "Camera":
        """For use with angles that are the camera's own."""
        return replace(self, mount_deg=(0.0, 0.0, 0.0))

    def resized(self, size: Size) -> "Camera":
        """The same camera at the size that a frame really has."""
        if not same_shape(size, self.size):
            raise InputError(
                f"the frame is {size[0]} x {size[1]} px, and the calibration is for {self.size[0]} x {self.size[1]} px;"
                " a cropped or turned frame needs a calibration of its own"
            )
        return replace(self, size=size, matrix=zoom(*np.divide(size, self.size)) @ self.matrix)

    def zoomed(self, factor: float) -> "Camera":
        """The camera under digital zoom, which enlarges the middle of the frame."""
        middle = centre(self.size)
        return replace(self, matrix=shift(*middle) @ similarity(0, factor) @ shift(*-middle) @ self.matrix)

    def turned(self, clockwise_deg: int) -> "Camera":
        """The camera for its pictures once they are turned by a multiple of 90 degrees. The mount turns with them."""
        if clockwise_deg % 90:
            raise InputError(f"a picture can be turned by a multiple of 90 degrees, not by {clockwise_deg:g}")
        camera = self
        for _ in range(int(clockwise_deg % 360) // 90):
            camera = camera._quarter_turned()
        return camera

    def _quarter_turned(self) -> "Camera":
        width, height = self.size
        (fx, _, cx), (_, fy, cy), _ = self.matrix
        # Of OpenCV's coefficients, these pairs are the x and y of a vector: tangential, thin prism twice, and tilt.
        distortion = list(self.distortion)
        for x, y in () if self.fisheye else ((3, 2), (8, 10), (9, 11), (12, 13)):
            if max(x, y) < len(distortion):
                distortion[x], distortion[y] = -distortion[y], distortion[x]
        return replace(
            self,
            size=(height, width),
            matrix=np.array([[fy, 0, height - 1 - cy], [0, fx, cx], [0, 0, 1]]),
            distortion=tuple(distortion),
            mount_deg=attitude_of(rotation(*self.mount_deg) @ rotation(-90, 0, 0)),
        )

    def rays(self, pixels: Array) -> Array:
        """Where pixels (N x 2) look, in the airframe's forward, right and down."""
        flat = self._undistorted(np.array(pixels, float).reshape(-1, 1, 2)).reshape(-1, 2)
        return np.column_stack([flat, np.ones(len(flat))]) @ self._body_from_optical.T

    def _undistorted(self, points: Array) -> Array:
        lens = self.matrix, self._coefficients
        if self.fisheye:
            return cv2.fisheye.undistortPoints(self._within_sight(points), *lens, criteria=UNTIL_CONVERGED)
        if iterative := getattr(cv2, "undistortPointsIter", None):  # OpenCV 4 takes criteria only under this name
            return np.asarray(iterative(points, *lens, None, None, UNTIL_CONVERGED))
        return cv2.undistortPoints(points, *lens, criteria=UNTIL_CONVERGED)

    def _within_sight(self, points: Array) -> Array:
        """OpenCV puts rays on a plane, so one that looks past a right angle would come out on the other side."""
        reach = WIDEST_RAD * np.polyval([*self.distortion[::-1], 1], WIDEST_RAD**2)
        if reach <= 0:
            return points
        middle = self.matrix[:2, 2]
        radii = np.linalg.norm((points - middle) / self.matrix.diagonal()[:2], axis=-1, keepdims=True)
        return np.asarray(middle + (points - middle) * reach / np.maximum(radii, reach))

    def pixels(self, rays: Array) -> Array:
        """The inverse of `rays`."""
        lens = cv2.fisheye if self.fisheye else cv2
        optical = rays @ self._body_from_optical
        points = lens.projectPoints(optical[:, None], np.zeros(3), np.zeros(3), self.matrix, self._coefficients)[0]
        return points.reshape(-1, 2)

    def maps(self, rays_from_view: Array, size: Size) -> tuple[Array, Array]:
        """For `cv2.remap`: the pixel that each pixel of a view sees, given the view's rays in the airframe."""
        lens = cv2.fisheye if self.fisheye else cv2
        view_from_optical = np.linalg.inv(rays_from_view) @ self._body_from_optical
        xs, ys = lens.initUndistortRectifyMap(
            self.matrix, self._coefficients, np.eye(3), view_from_optical, size, cv2.CV_32FC1
        )
        return xs, ys
