"""A camera, a network stream or a GStreamer pipeline as a flight's frames."""

import logging
import math
import os
import re
import threading
from collections.abc import Iterator, Sequence

import cv2

from navmatch.core.clock import now_s
from navmatch.core.errors import InputError
from navmatch.core.types import Size
from navmatch.flight.sources.frames import UPRIGHT, Shot, from_bgr

SILENCE_S = 0.5  # with no frame for this long, the tracker is given a moment with none
STALL_S = 1.5
OPENING_S = 5.0  # for a stream to answer, and again for its first whole frame
RETRY_S = 0.2

log = logging.getLogger(__name__)


def is_live(name: str) -> bool:
    return _is_device(name) or _is_pipeline(name) or bool(re.match(r"\w\w+://", name))


def _is_device(name: str) -> bool:
    if name.isdecimal():
        return not os.path.exists(name)
    return name.startswith(("/dev/video", "/dev/v4l/")) or os.path.realpath(name).startswith("/dev/video")


def _is_pipeline(name: str) -> bool:
    return bool(re.search(r"\s!|!\s|!appsink", name)) and not os.path.exists(name)


class LiveCamera:
    """A thread takes every frame as it comes and keeps only the last, so that none is ever queued.

    A source that stalls is opened again until it answers.
    """

    times_s: Sequence[float] | None = None
    orientation = UPRIGHT
    utc_offset_s: float | None = 0.0

    def __init__(self, name: str, fps: float | None = None, size: Size | None = None) -> None:
        self._name = name
        self._shown = re.sub(r"://[^/\s]*@", "://", name)  # without a password
        self._fps = fps
        self._size = size
        self._stall_s = max(STALL_S, 3 / fps) if fps else STALL_S
        self._capture = self._open()
        try:
            self._check_opened()
        except InputError:
            self._capture.release()
            raise
        self._latest: Shot = now_s(), None
        self._stalled = False
        self._arrived = threading.Event()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._take, daemon=True)
        self._thread.start()

    def __iter__(self) -> Iterator[Shot]:
        last_s = -math.inf
        while not self._closed.is_set():
            arrived = self._arrived.wait(SILENCE_S)
            self._arrived.clear()
            time_s, image = self.newest() if arrived else (now_s(), None)
            self._watch()
            if time_s > last_s:
                last_s = time_s
                yield time_s, image

    def newest(self) -> Shot:
        self._watch()
        time_s, image = self._latest
        return time_s, None if image is None else from_bgr(image)

    def close(self) -> None:
        self._closed.set()
        self._thread.join(2)

    def _watch(self) -> None:
        time_s, image = self._latest
        stalled = now_s() - time_s > (OPENING_S if image is None else self._stall_s)
        if stalled and not self._stalled:
            log.warning("%s: has stalled, with no frame for %.1f s; trying again", self._shown, now_s() - time_s)
        elif self._stalled and not stalled:
            log.warning("%s: frames are coming again", self._shown)
        self._stalled = stalled

    def _take(self) -> None:
        is_stream = not _is_device(self._name)
        patient_until_s = now_s() + OPENING_S
        while not self._closed.is_set():
            asked_s = now_s()
            read, image = self._capture.read()
            # When a stream times out, its decoder gives up the old frames that it was holding.
            timed_out = is_stream and now_s() > max(asked_s + self._stall_s, patient_until_s)
            if read and not timed_out:
                self._latest = now_s(), image
                self._arrived.set()
                patient_until_s = 0
            elif not self._closed.wait(RETRY_S) and (now_s() > patient_until_s or not self._capture.isOpened()):
                self._capture.release()
                self._capture = self._open()
                patient_until_s = now_s() + OPENING_S
        self._capture.release()

    def _open(self) -> cv2.VideoCapture:
        if _is_device(self._name):
            return self._open_device()
        if self._size:
            raise InputError(f"{self._shown}: a size can be set only on a camera; a stream's is set where it is made")
        if _is_pipeline(self._name) and not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
            raise InputError(
                f"{self._shown}: is a GStreamer pipeline, and this OpenCV was built without GStreamer;"
                " use the system's own OpenCV, or give the camera's device or URL"
            )
        # Without these, OpenCV waits 30 s for a stream that has stopped.
        limits_s = {cv2.CAP_PROP_OPEN_TIMEOUT_MSEC: OPENING_S, cv2.CAP_PROP_READ_TIMEOUT_MSEC: self._stall_s}
        settings = [each for key, limit_s in limits_s.items() for each in (key, round(1000 * limit_s))]
        return cv2.VideoCapture(self._name, cv2.CAP_GSTREAMER if _is_pipeline(self._name) else cv2.CAP_FFMPEG, settings)

    def _open_device(self) -> cv2.VideoCapture:
        if self._name.isdecimal():
            capture = cv2.VideoCapture(min(int(self._name), 99), cv2.CAP_ANY)  # OpenCV reads hundreds as a backend
        else:
            capture = cv2.VideoCapture(self._name, cv2.CAP_V4L2)
        if capture.isOpened() and not self._set_mode(capture):
            capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))  # USB carries large modes only compressed
            self._set_mode(capture)
        return capture

    def _set_mode(self, capture: cv2.VideoCapture) -> bool:
        """Whether the camera took the size and the rate. One that lacks a mode picks another without a word."""
        if self._size:
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, self._size[0])
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, self._size[1])
        if self._fps:
            capture.set(cv2.CAP_PROP_FPS, self._fps)
        fast_enough = not self._fps or capture.get(cv2.CAP_PROP_FPS) > 0.95 * self._fps
        return fast_enough and (not self._size or _size_of(capture) == tuple(self._size))

    def _check_opened(self) -> None:
        if not self._capture.isOpened():
            raise InputError(f"{self._shown}: no camera or stream answers")
        width, height = _size_of(self._capture)
        if self._size and (width, height) != tuple(self._size):
            raise InputError(
                f"{self._shown}: has no mode of {self._size[0]} x {self._size[1]} px; its nearest is {width} x {height}"
            )
        rate_hz = self._capture.get(cv2.CAP_PROP_FPS)
        if self._fps and rate_hz > 0 and not math.isclose(rate_hz, self._fps, rel_tol=0.05):
            log.warning("%s: runs at %g frames a second, not %g", self._shown, rate_hz, self._fps)


def _size_of(capture: cv2.VideoCapture) -> Size:
    return round(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), round(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
