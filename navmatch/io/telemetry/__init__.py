"""Recorded telemetry: a small reader for each format, and one record that they all give."""

import logging
from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from navmatch.core.errors import InputError
from navmatch.io.bags import is_bag
from navmatch.io.telemetry.columns import GIMBAL
from navmatch.io.telemetry.dataflash import read_dataflash
from navmatch.io.telemetry.recording import Telemetry
from navmatch.io.telemetry.ros import read_bag
from navmatch.io.telemetry.series import Series
from navmatch.io.telemetry.subtitles import read_subtitles
from navmatch.io.telemetry.table import read_telemetry_table
from navmatch.io.telemetry.tlog import read_tlog
from navmatch.io.telemetry.ulog import read_ulog

__all__ = ["Series", "Telemetry", "read_telemetry"]

Reader = Callable[[Path, tuple[float, float] | None], Telemetry]
READERS: dict[str, Reader] = {
    ".srt": read_subtitles,
    ".bin": read_dataflash,
    ".tlog": read_tlog,
    ".ulg": read_ulog,
}
NOT_TELEMETRY = {
    **dict.fromkeys((".mp4", ".mov", ".mkv", ".avi"), "is a video, and its telemetry is the .srt file beside it"),
    **dict.fromkeys((".jpg", ".jpeg", ".png"), "is a picture, whose tags `match` and `track` read by themselves"),
}

log = logging.getLogger(__name__)


def read_telemetry(path: str | PathLike[str], near_lat_lon: tuple[float, float] | None = None) -> Telemetry:
    """Read a file by its suffix, and any other as a table.

    `near_lat_lon` is roughly where the flight was. It settles which number is the latitude where a file does not say.
    """
    path = Path(path)
    if path.suffix.lower() in NOT_TELEMETRY:
        raise InputError(f"{path}: {NOT_TELEMETRY[path.suffix.lower()]}")
    reader = read_bag if is_bag(path) else READERS.get(path.suffix.lower(), read_telemetry_table)
    with np.errstate(all="ignore"):  # damaged numbers overflow, and are then left out
        telemetry = _without_idle_gimbal(reader(path, near_lat_lon))
    if not telemetry.columns:
        why = "".join(f"; {warning}" for warning in telemetry.warnings)
        raise InputError(f"{path}: holds no heading, attitude, height or position{why}")
    for warning in telemetry.warnings:
        log.warning("%s: %s", path, warning)
    return replace(telemetry, path=path)


def _without_idle_gimbal(telemetry: Telemetry) -> Telemetry:
    """Some aircraft write a gimbal pitch of 0, which is the horizon, wherever the camera looks."""
    zero = [name for name in GIMBAL if name in telemetry.columns and not telemetry.columns[name].values.any()]
    if "gimbal_pitch" not in zero:
        return telemetry
    columns = {name: series for name, series in telemetry.columns.items() if name not in zero}
    warning = "the gimbal's pitch is 0 throughout, so it is taken as not recorded"
    return replace(telemetry, columns=columns, warnings=(*telemetry.warnings, warning))
