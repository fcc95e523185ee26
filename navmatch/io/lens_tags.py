"""The camera that took a picture, from its tags, at the size that the picture has now.

Tags describe the picture as it was taken. Programs that resize or crop it leave most of them as they were.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from PIL.ExifTags import Base

from navmatch.core.camera import CALIBRATED_FOCAL_ERROR, FACTORY_FOCAL_ERROR, Camera
from navmatch.core.errors import InputError
from navmatch.core.geometry import centre, same_shape, shift, zoom
from navmatch.core.types import Array, Size
from navmatch.io.xmp import Xmp, finite

Exif = Mapping[int, Any]
MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}
AGREEMENT = 1.2  # the ratio within which two tags give one focal length, or one width


def tagged_camera(size: Size, exif: Exif, xmp: Xmp) -> Camera | None:
    """For the pixels as they are stored. None where the tags give no focal length that makes sense."""
    taken = taken_size(size, exif)
    if is_turned_unrecorded(size, exif):
        taken = taken[1], taken[0]
        xmp = Xmp("")  # its principal point and distortion may now lie either way round
    with suppress(InputError):
        if camera := _as_taken(taken, exif, xmp):
            return _as_edited(camera, size)
    return None


def taken_size(size: Size, exif: Exif) -> Size:
    width, height = _positive(exif.get(Base.ExifImageWidth)), _positive(exif.get(Base.ExifImageHeight))
    if width is None or width < 8:
        return size
    return round(width), max(1, round(height or width * size[1] / size[0]))


def is_turned_unrecorded(size: Size, exif: Exif) -> bool:
    """Whether a program turned the pixels by a quarter, and left no word of which way."""
    width, height = taken_size(size, exif)
    return same_shape(size, (height, width)) and not same_shape(size, (width, height))


def digital_zoom(exif: Exif) -> float:
    ratio = finite(exif.get(Base.DigitalZoomRatio))
    return ratio if ratio is not None and 1 < ratio < 100 else 1.0


def _as_taken(size: Size, exif: Exif, xmp: Xmp) -> Camera | None:
    """The best of the tags' cameras. A length in pixels that the 35 mm equivalent contradicts is of another size."""
    factor = digital_zoom(exif)
    equivalent_mm = _positive(exif.get(Base.FocalLengthIn35mmFilm))
    nominal = Camera.from_35mm(size, equivalent_mm) if equivalent_mm else None
    for read in (_dji_dewarp, _pix4d_perspective, _pix4d_fisheye, _dji_focal_length, _focal_plane):
        with suppress(InputError):
            camera = read(size, exif, xmp)
            if camera and (nominal is None or _agree(camera, nominal, factor)):
                return camera.zoomed(factor)
    if nominal is None:
        return None
    # Some makers count the digital zoom into the equivalent, so the other reading must lie within two sigma.
    return replace(nominal.zoomed(factor), focal_error=_error_reaching(factor, nominal.focal_error))


def _agree(camera: Camera, nominal: Camera, zoom_factor: float) -> bool:
    return any(_near(factor * camera.focal_px, nominal.focal_px) for factor in (1, zoom_factor))


def _near(first: float, second: float) -> bool:
    return second / AGREEMENT < first < second * AGREEMENT


def _error_reaching(ratio: float, least: float) -> float:
    return min(1.0, max(least, abs(math.log(ratio)) / 2))


def _as_edited(camera: Camera, size: Size) -> Camera:
    """A picture of another shape was cropped: by how much, and where, no tag says."""
    if same_shape(size, camera.size):
        return camera.resized(size)
    least_scale = max(np.divide(size, camera.size))  # the widest crop of this shape, then resized
    scale = 1.0 if 0.5 < least_scale < 1 else least_scale
    cut_px = np.subtract(scale * np.array(camera.size), size)
    return replace(
        camera,
        size=size,
        matrix=shift(*-cut_px / 2) @ zoom(scale) @ camera.matrix,
        focal_error=_error_reaching(min(1.0, least_scale), camera.focal_error),
        centre_error=min(1.0, max(camera.centre_error, cut_px.max() / 4 / (scale * camera.focal_px))),
    )


def _sensor_scale(size: Size, centre_x_px: float | None) -> float:
    """Pixels of the picture for each of the sensor's, whose width is about twice the principal point's x."""
    if centre_x_px is None or centre_x_px <= 0 or _near(size[0], 2 * centre_x_px):
        return 1.0
    return size[0] / (2 * centre_x_px)


def _dji_scale(size: Size, xmp: Xmp) -> float:
    """DJI states the sensor's exact middle."""
    middle_px = _positive(xmp.number("drone-dji:CalibratedOpticalCenterX"))
    if middle_px is None or abs(size[0] / (2 * middle_px) - 1) < 0.03:
        return 1.0
    return size[0] / (2 * middle_px)


def _dji_dewarp(size: Size, _: Exif, xmp: Xmp) -> Camera | None:
    """fx, fy, the principal point as an offset from the middle, and OpenCV's five coefficients."""
    values = xmp.numbers("drone-dji:DewarpData")
    if len(values) != 9 or xmp.text("drone-dji:DewarpFlag") == "1":  # with the flag, the camera undistorted it
        return None
    scale = _dji_scale(size, xmp)
    matrix = _matrix(scale * np.array(values[:2]), centre(size) + scale * np.array(values[2:4]))
    return Camera(size, matrix, tuple(values[4:]), focal_error=FACTORY_FOCAL_ERROR)


def _dji_focal_length(size: Size, _: Exif, xmp: Xmp) -> Camera | None:
    focal_px = _positive(xmp.number("drone-dji:CalibratedFocalLength"))
    if focal_px is None:
        return None
    return Camera.from_focal(size, focal_px * _dji_scale(size, xmp), CALIBRATED_FOCAL_ERROR)


def _pix4d_perspective(size: Size, exif: Exif, xmp: Xmp) -> Camera | None:
    """Lengths are millimetres, and the coefficients are three radial and then two tangential ones."""
    focal = _positive(xmp.number("Camera:PerspectiveFocalLength"))
    px_per_mm = _px_per_mm(exif)
    if focal is None or px_per_mm is None:
        return None
    is_in_mm = xmp.text("Camera:PerspectiveFocalLengthUnits") == "mm" or focal < 200  # older cameras write pixels
    focal_px = focal * px_per_mm if is_in_mm else focal
    values = xmp.numbers("Camera:PerspectiveDistortion")
    distortion = tuple(values[index] for index in (0, 1, 3, 4, 2)) if len(values) == 5 else ()
    return Camera(size, _pix4d_matrix(size, focal_px, px_per_mm, xmp), distortion)


def _pix4d_fisheye(size: Size, exif: Exif, xmp: Xmp) -> Camera | None:
    """Pix4D's radius is a polynomial in right angles off the axis. OpenCV's odd polynomial is fitted to it."""
    affine = xmp.numbers("Camera:FisheyeAffineMatrix")
    polynomial = xmp.numbers("Camera:FisheyePolynomial")
    px_per_mm = _px_per_mm(exif)
    if len(affine) != 4 or not 2 <= len(polynomial) <= 9 or px_per_mm is None:
        return None
    angles = np.linspace(0, math.radians(60), 40)
    radii_px = affine[0] * np.polyval(polynomial[::-1], angles / (math.pi / 2))
    if not (np.abs(radii_px) < 1e6).all():
        return None
    focal_px, *terms = np.linalg.lstsq(angles[:, None] ** [1, 3, 5, 7, 9], radii_px, rcond=None)[0].tolist()
    if focal_px <= 0:
        return None
    distortion = tuple(term / focal_px for term in terms)
    return Camera(size, _pix4d_matrix(size, focal_px, px_per_mm, xmp), distortion, fisheye=True)


def _pix4d_matrix(size: Size, focal_px: float, px_per_mm: float, xmp: Xmp) -> Array:
    from_corner_px = px_per_mm * np.array(xmp.numbers("Camera:PrincipalPoint"))
    if len(from_corner_px) != 2:
        return _matrix(np.full(2, focal_px), centre(size))
    scale = _sensor_scale(size, from_corner_px[0])
    return _matrix(np.full(2, scale * focal_px), scale * from_corner_px - 0.5)


def _focal_plane(size: Size, exif: Exif, _: Xmp) -> Camera | None:
    focal_mm = _positive(exif.get(Base.FocalLength))
    px_per_mm = _px_per_mm(exif)
    return Camera.from_focal(size, focal_mm * px_per_mm) if focal_mm and px_per_mm else None


def _px_per_mm(exif: Exif) -> float | None:
    resolution = _positive(exif.get(Base.FocalPlaneXResolution))
    mm_per_unit = MM_PER_UNIT.get(exif.get(Base.FocalPlaneResolutionUnit, 2))  # EXIF's default is the inch
    return resolution / mm_per_unit if resolution and mm_per_unit else None


def _matrix(focal_px: Array, principal_px: Array) -> Array:
    return np.array([[focal_px[0], 0, principal_px[0]], [0, focal_px[1], principal_px[1]], [0, 0, 1]])


def _positive(value: Any) -> float | None:
    number = finite(value)
    return number if number is not None and 0 < number < 1e7 else None
