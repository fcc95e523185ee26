"""What goes into a search besides the frames, and what comes out."""

import math
from dataclasses import asdict, dataclass, field
from enum import Enum
from typing import Any, Literal

from navmatch.core.types import Array

Matrix = tuple[tuple[float, ...], ...]


class Reason(str, Enum):
    """Why there is no fix."""

    NO_TEXTURE = "no_texture"
    NOT_ON_MAP = "not_on_map"
    AMBIGUOUS = "ambiguous"
    OUTSIDE_PRIORS = "outside_priors"
    IMPLAUSIBLE = "implausible"
    MAP_TOO_COARSE = "map_too_coarse"
    OUT_OF_TIME = "out_of_time"

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class Timing:
    """Milliseconds. `map` is work on the map that later frames will not repeat, and is not part of `total`."""

    total: float = 0.0
    fusion: float = 0.0
    matching: float = 0.0
    map: float = 0.0


@dataclass(frozen=True, eq=False)
class Correspondences:
    """Pairs of points, N x 2 each, in the pixels of the caller's frame and of the map file."""

    frame_px: Array
    map_px: Array
    inlier: Array
    guided: Array  # found with the pose's help, after RANSAC


@dataclass(frozen=True)
class CameraFix:
    """The aircraft itself."""

    lat: float
    lon: float
    height_m: float
    heading_deg: float
    roll_deg: float
    pitch_deg: float
    cov_en_m2: Matrix
    altitude_m: float | None = None  # in the elevation model's datum, where one was used


@dataclass(frozen=True, kw_only=True)
class Fix:
    """Where the frame's centre lies on the ground. Values that need the ground are None on a map without one."""

    lat: float | None = None
    lon: float | None = None
    heading_deg: float | None = None
    gsd_m: float | None = None
    cov_en_m2: Matrix | None = None
    homography: Matrix
    map_file: str
    method: str = ""
    fusion: str | None = None
    sensors: tuple[str, ...] = ()
    matches: int
    inliers: int
    map_error_m: float | None = None  # the part of each covariance that is the map's
    contradicted_priors: tuple[str, ...] = ()
    priors_from_tags: tuple[str, ...] = ()
    camera: CameraFix | None = None
    timing_ms: Timing = Timing()
    correspondences: Correspondences = field(repr=False, compare=False)

    @property
    def sigma_m(self) -> float | None:
        """One sigma of each horizontal axis, as a single figure."""
        return sigma_of(self.cov_en_m2) if self.cov_en_m2 else None

    def __bool__(self) -> Literal[True]:
        return True

    def to_dict(self) -> dict[str, Any]:
        """The JSON form."""
        values = {name: value for name, value in vars(self).items() if name not in ("correspondences", "camera")}
        camera = {"camera": asdict(self.camera)} if self.camera else {}
        return {"fix": True, **values, **camera, "timing_ms": asdict(self.timing_ms)}


@dataclass(frozen=True)
class NoFix:
    """A refusal. It is falsy, and holds no position."""

    reason: Reason
    message: str
    timing_ms: Timing = Timing()

    def __bool__(self) -> Literal[False]:
        return False

    def to_dict(self) -> dict[str, Any]:
        """The JSON form."""
        return {"fix": False, **asdict(self)}


def sigma_of(covariance: Matrix) -> float:
    return math.sqrt((covariance[0][0] + covariance[1][1]) / 2)


def as_matrix(values: Array) -> Matrix:
    return tuple(map(tuple, values.tolist()))
