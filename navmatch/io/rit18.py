"""RIT-18's MATLAB file, one image in memory at a time."""

import zlib
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from navmatch.core.errors import InputError
from navmatch.core.types import Array, Size
from navmatch.io.text import check_file

RIT18_IMAGES = ("train_data", "val_data", "test_data")
WANTED_NM = (680, 550, 490, 800)


def read_rit18(path: Path) -> Iterator[tuple[str, Size, Callable[[slice, slice], tuple[Array, Array]]]]:
    """Each image's name and size, and what cuts red, green, blue and infrared, with their validity, out of it."""
    from scipy.io import whosmat

    check_file(path)
    shapes = {name: shape for name, shape, _ in _from_mat(path, lambda: whosmat(path))}
    names = [name for name in RIT18_IMAGES if name in shapes]
    if not names or "band_centers" not in shapes:
        raise InputError(
            f"{path}: has no variable {'band_centers' if names else ' or '.join(RIT18_IMAGES)}, which RIT-18 has"
        )
    centres = np.ravel(variable(path, "band_centers"))
    if centres.dtype.kind not in "fiu" or len(centres) < 4:
        raise InputError(f"{path}: band_centers must list four wavelengths or more")
    centres_nm = centres * (1000.0 if centres.max() < 20 else 1.0)
    order = [int(np.abs(centres_nm - wanted).argmin()) for wanted in WANTED_NM]
    if centres_nm[order[3]] < 700:
        raise InputError(f"{path}: band_centers lists no infrared band")

    def cut(name: str, rows: slice, columns: slice) -> tuple[Array, Array]:
        planes = variable(path, name)[:, rows, columns]
        return planes[order].transpose(1, 2, 0), planes[-1] > 0

    for name in names:
        if len(shapes[name]) != 3 or shapes[name][0] != len(centres) + 1:
            raise InputError(
                f"{path}: {name} is {shapes[name]}, not {len(centres)} bands and a mask, by rows, by columns"
            )
        yield f"{path.name}: {name}", (shapes[name][2], shapes[name][1]), partial(cut, name)


@lru_cache(maxsize=1)
def variable(path: Path, name: str) -> Array:
    from scipy.io import loadmat

    variable.cache_clear()  # before the next gigabyte comes in
    return np.asarray(_from_mat(path, lambda: loadmat(path, variable_names=[name])[name]))


def _from_mat(path: Path, read: Callable[[], Array]) -> Array:
    from scipy.io.matlab import MatReadError

    try:
        return read()
    except NotImplementedError as error:
        raise InputError(f"{path}: is a MATLAB v7.3 file; save it again with -v7") from error
    except (MatReadError, ValueError, TypeError, OSError, LookupError, zlib.error) as error:
        raise InputError(f"{path}: not a MATLAB file, or a truncated one") from error
