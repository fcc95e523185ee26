"""What a flight has learnt of its map and camera, to be kept for the next."""

import json
import math
from dataclasses import asdict, dataclass, fields
from os import PathLike
from pathlib import Path

from navmatch.core.errors import InputError
from navmatch.io.output import write_text
from navmatch.io.text import read_json

FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Learnt:
    """Each value has its error, as one sigma. The map's offset holds for that map, near that place."""

    map_name: str
    lat: float
    lon: float
    map_east_m: float  # where the map shows a thing, less where it is
    map_north_m: float
    map_sigma_m: float
    focal_widths: float  # the focal length as the calibration gave it, in widths of the frame
    focal_factor: float  # what it should be multiplied by
    focal_sigma: float
    radial: float  # the distortion that the calibration left, as OpenCV's k1
    radial_sigma: float
    mount_pitch_deg: float  # to be added to the camera's angles
    mount_roll_deg: float
    mount_sigma_deg: float
    clock_offset_s: float  # by which the receiver's positions run ahead of the frames
    clock_sigma_s: float


def write_learnt(path: str | PathLike[str], learnt: Learnt) -> None:
    write_text(Path(path), json.dumps({"navmatch_learnt": FORMAT, **asdict(learnt)}, indent=1) + "\n")


def read_learnt(path: str | PathLike[str]) -> Learnt:
    content = read_json(Path(path))
    try:
        if content["navmatch_learnt"] > FORMAT:
            raise InputError(f"{path}: was written by a later navmatch; upgrade to use it")
        name = str(content["map_name"])
        numbers = {field.name: float(content[field.name]) for field in fields(Learnt) if field.name != "map_name"}
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{path}: not a file in which navmatch saved what a flight learnt") from error
    for key, value in numbers.items():
        positive = "sigma" in key or key.startswith("focal")
        if not math.isfinite(value) or abs(value) > 1e4 or (positive and value <= 0):
            raise InputError(f"{path}: {key} cannot be {value:g}")
    return Learnt(map_name=name, **numbers)
