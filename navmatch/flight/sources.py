"""Frames with times, from a video, a folder or a live camera."""

import logging
import math
import re
import threading
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Protocol

import cv2
from PIL.ExifTags import Base

from navmatch.core.clock import now_s
from navmatch.core.errors import InputError
from navmatch.core.types import Array
from navmatch.imagery.arrays import check_size
from navmatch.io.images import images_in, read_header, read_image
from navmatch.io.text import check_file

Shot = tuple[float, Array | None]  # a time, and None for a frame that cannot be read
BAD_FRAMES_IN_A_ROW = 60
SILENCE_S = 0.5
MAX_APART_S = 0.07

log = logging.getLogger(__name__)


class Frames(Protocol):
    times_s: Sequence[float] | None  # as far as is known beforehand; None for a live camera

    def __iter__(self) -> Iterator[Shot]: ...


def is_live(name: str) -> bool:
    return bool(re.match(r"\w\w+://|/dev/video", name)) or (name.isdecimal() and not Path(name).exists())


def open_frames(name: str, fps: float | None, times_s: Sequence[float] | None = None) -> Frames:
    """`times_s` serve a folder that has as many frames."""
    if is_live(name):
        return LiveCamera(name)
    return Folder(Path(name), fps, times_s) if Path(name).is_dir() else Video(Path(name), fps)


class Folder:
    def __init__(self, path: Path, fps: float | None, times_s: Sequence[float] | None) -> None:
        self._paths = images_in(path)
        if fps:
            times_s = [index / fps for index in range(len(self._paths))]
        elif times_s is None or len(times_s) != len(self._paths):
            times_s = [_taken_s(frame) for frame in self._paths]
        for frame, earlier_s, time_s in zip(self._paths[1:], times_s, times_s[1:], strict=False):
            if time_s <= earlier_s:
                raise InputError(f"{frame}: time runs backwards or stands still here; give --fps, or rename the frames")
        self.times_s: Sequence[float] | None = times_s

    def __iter__(self) -> Iterator[Shot]:
        for path, time_s in zip(self._paths, self.times_s or (), strict=True):
            try:
                image = read_image(path)
            except InputError as error:
                log.warning("%s", error)
                image = None
            yield time_s, image


def _taken_s(path: Path) -> float:
    tags = header.info["camera_tags"] if (header := read_header(path)) else {}
    try:
        taken = datetime.strptime(tags[Base.DateTimeOriginal].strip("\0 "), "%Y:%m:%d %H:%M:%S").replace(
            tzinfo=timezone.utc
        )
        return taken.timestamp() + float("0." + tags.get(Base.SubsecTimeOriginal, "").strip("\0 "))
    except (KeyError, ValueError, AttributeError):
        raise InputError(
            f"{path}: has no time in its tags; give --fps, or telemetry with a row for each frame"
        ) from None


class Video:
    def __init__(self, path: Path, fps: float | None) -> None:
        check_file(path)
        self._path, self._capture, self._given_fps = path, cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG), fps
        if not self._capture.isOpened():
            raise InputError(
                f"{path}: not a video that can be read, or one that was cut short before its index was written"
            )
        check_size(
            str(path), *(int(self._capture.get(side)) for side in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT))
        )
        self._fps = fps or self._capture.get(cv2.CAP_PROP_FPS) or 30.0
        self._count = max(1, min(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 10**7))
        self.times_s: Sequence[float] | None = [index / self._fps for index in range(self._count)]

    def __iter__(self) -> Iterator[Shot]:
        time_s, count, failures = -1 / self._fps, 0, 0
        while failures < BAD_FRAMES_IN_A_ROW:
            read, image = self._capture.read()
            failures = 0 if read else failures + 1
            if read:
                stamp_s = -math.inf if self._given_fps else self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                time_s, count = stamp_s if stamp_s > time_s else time_s + 1 / self._fps, count + 1
                yield time_s, _rgb(image)
        self._capture.release()
        if max(count, time_s * self._fps + 1) < 0.99 * self._count - 2:
            raise InputError(f"{self._path}: the video is cut short: {count} of its {self._count} frames can be read")


def _rgb(image: Array) -> Array:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


class LiveCamera:
    """A thread takes every frame as it comes and keeps only the last, so that none is ever queued."""

    times_s: Sequence[float] | None = None

    def __init__(self, name: str) -> None:
        self._name: str | int = int(name) if name.isdecimal() else name
        self._capture = cv2.VideoCapture(self._name)
        if not self._capture.isOpened():
            raise InputError(f"{name}: no camera or stream answers")
        self.latest: Shot = now_s(), None
        self._arrived, self._closed = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._take, daemon=True)
        self._thread.start()

    def _take(self) -> None:
        while not self._closed.is_set():
            read, image = self._capture.read()
            if read:
                self.latest = now_s(), image
                self._arrived.set()
            elif not self._closed.wait(SILENCE_S):
                self._capture.open(self._name)
        self._capture.release()

    def __iter__(self) -> Iterator[Shot]:
        last_s = -math.inf
        while True:
            arrived = self._arrived.wait(SILENCE_S)
            self._arrived.clear()
            time_s, image = self.latest if arrived else (now_s(), None)
            if time_s > last_s:
                last_s = time_s
                yield time_s, None if image is None else _rgb(image)

    def close(self) -> None:
        self._closed.set()
        self._thread.join(2)


def with_partners(frames: Frames, infrared: Frames | None) -> Iterator[tuple[float, Array | None, Array | None]]:
    """Each frame, with the infrared one nearest in time if that is near enough to show the same ground."""
    others = iter(()) if infrared is None or isinstance(infrared, LiveCamera) else _until_fault(infrared)
    nearest, following = next(others, None), next(others, None)
    alone = 0
    for time_s, image in frames:
        while nearest and following and abs(following[0] - time_s) <= abs(nearest[0] - time_s):
            nearest, following = following, next(others, None)
        if isinstance(infrared, LiveCamera):
            taken_s, picture = infrared.latest
            nearest = taken_s, None if picture is None else _rgb(picture)
        paired = nearest is not None and abs(nearest[0] - time_s) <= MAX_APART_S
        alone = 0 if paired or infrared is None else alone + 1
        if alone == 3:
            log.warning(
                "from %.2f s on, no infrared frame lies within %g s; are the two clocks set alike?", time_s, MAX_APART_S
            )
        yield time_s, image, nearest[1] if nearest and paired else None


def _until_fault(frames: Frames) -> Iterator[Shot]:
    """A flight goes on without its second sensor."""
    try:
        yield from frames
    except InputError as error:
        log.warning("%s", error)
