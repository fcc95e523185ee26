"""The file that `navmatch align` writes, and plain 3 x 3 matrices."""

import json
from os import PathLike
from pathlib import Path

import numpy as np

from navmatch.core.errors import InputError
from navmatch.core.types import Array
from navmatch.imagery.alignment import Alignment
from navmatch.imagery.arrays import MAX_SIDE_PX
from navmatch.io.output import write_text
from navmatch.io.text import read_json, read_text

ALIGNMENT_FORMAT = 1


def write_alignment(path: Path, alignment: Alignment) -> None:
    content = {"navmatch_alignment": ALIGNMENT_FORMAT, **vars(alignment)}
    write_text(path, json.dumps(content | {"visible_from_infrared": alignment.visible_from_infrared.tolist()}) + "\n")


def read_alignment(path: str | PathLike[str]) -> Alignment:
    content = read_json(Path(path))
    try:
        if content["navmatch_alignment"] > ALIGNMENT_FORMAT:
            raise InputError(f"{path}: was written by a later navmatch; upgrade to use it")
        (width, height), (ir_width, ir_height) = sizes = [
            [*map(int, content[f"{name}_size"])] for name in ("visible", "infrared")
        ]
        if not 0 < np.min(sizes) <= np.max(sizes) <= MAX_SIDE_PX:
            raise ValueError("a size is out of range")
        return Alignment(_homography(content["visible_from_infrared"]), (width, height), (ir_width, ir_height))
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{path}: not a file that `navmatch align` wrote") from error


def read_homography(path: Path) -> Array:
    """Nine numbers, row by row, between spaces, commas or brackets. `#` starts a comment."""
    text = " ".join(line.partition("#")[0] for line in read_text(path, 1 << 20).splitlines())
    try:
        return _homography(text.translate(str.maketrans("[],;", "    ")).split())
    except ValueError as error:
        raise InputError(
            f"{path}: must hold an invertible 3 x 3 homography: nine numbers, with decimal points"
        ) from error


def _homography(values: object) -> Array:
    matrix = np.array(values, float).reshape(3, 3)
    if not np.isfinite(matrix).all() or np.linalg.matrix_rank(matrix) < 3:
        raise ValueError("the matrix has no inverse")
    return matrix
