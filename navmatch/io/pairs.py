"""Which file of one folder goes with which of another."""

import re
from collections.abc import Callable
from pathlib import Path

from navmatch.core.errors import InputError
from navmatch.io.images import images_in

SENSOR_FOLDERS = {"visible": {"visible", "vis", "vi", "rgb"}, "infrared": {"infrared", "ir", "nir", "thermal", "lwir"}}
NAMINGS: tuple[Callable[[Path], object], ...] = (
    lambda path: path.stem,
    lambda path: tuple(map(int, re.findall(r"\d+", path.stem))),
    lambda path: tuple(map(int, re.findall(r"\d+", path.stem)[-1:])),  # DJI's two cameras stamp different seconds
)


def sensor_folders(folder: Path) -> dict[str, Path]:
    """The sub-folders that are named for a sensor, the visible one first."""
    if not folder.is_dir():
        raise InputError(f"{folder}: not a folder")
    inside = [each for each in sorted(folder.iterdir(), reverse=True) if each.is_dir()]
    return {sensor: each for sensor, names in SENSOR_FOLDERS.items() for each in inside if each.name.lower() in names}


def pairs_in(first: Path, second: Path) -> list[tuple[Path, Path]]:
    """Partners share a name, or else the numbers in it: VIS7.png and IR7.png. Order alone never pairs files."""
    ours, theirs = images_in(first), images_in(second)
    lone: list[Path] = [*ours, *theirs]
    for naming in NAMINGS:
        mine, others = ({naming(path): path for path in side} for side in (ours, theirs))
        paired = {path for name in mine.keys() & others.keys() if name for path in (mine[name], others[name])}
        if len(paired) == len(ours) + len(theirs):
            return [(path, others[name]) for name, path in mine.items()]
        lone = min(lone, [path for path in (*ours, *theirs) if path not in paired], key=len)
    raise InputError(f"{lone[0]}: has no partner of the same name or number in {second if lone[0] in ours else first}")
