"""A video file as a flight's frames, at its own bit depth."""

import math
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

import cv2

from navmatch.core.errors import InputError, MissingExtraError
from navmatch.core.types import Array
from navmatch.flight.sources.frames import UPRIGHT, Shot, from_bgr, reoriented
from navmatch.imagery.arrays import check_size
from navmatch.io.text import check_file

BAD_FRAMES_IN_A_ROW = 60
MAX_FRAMES = 10**7
ORIENTATIONS = {90: 6, 180: 3, 270: 8}  # the EXIF code for a clockwise turn
# FFmpeg's tags for pixel formats: the layout and then the bits, or the reverse where the high byte comes first.
GREY_16 = b"Y1\0\x10"  # the one deep format that OpenCV does not cut to 8 bits
DEEP_GREY = re.compile(rb"Y[12]\0[\x09-\x20]|b16g")
DEEP_COLOUR = re.compile(rb"[YG][34].[\x0c-\x20]|RGB0|BGR0|RBA@|BRA@|b48r|b64a", re.DOTALL)  # 10 bits are a picture

Decoded = Generator[tuple[float, Array], None, None]  # with each frame's stamp, in seconds


class Video:
    utc_offset_s: float | None = None

    def __init__(self, path: Path, fps: float | None) -> None:
        check_file(path)
        self._path = path
        self._capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
        if not self._capture.isOpened():
            raise InputError(
                f"{path}: not a video that can be read, or one that was cut short before its index was written"
            )
        setting = self._capture.get
        check_size(str(path), int(setting(cv2.CAP_PROP_FRAME_WIDTH)), int(setting(cv2.CAP_PROP_FRAME_HEIGHT)))
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)  # versions of OpenCV differ in their default
        self.orientation = ORIENTATIONS.get(round(setting(cv2.CAP_PROP_ORIENTATION_META)) % 360, UPRIGHT)
        self._pixel_format = (int(setting(cv2.CAP_PROP_CODEC_PIXEL_FORMAT)) % 2**32).to_bytes(4, "little")
        self._follows_stamps = not fps
        self._fps = fps or setting(cv2.CAP_PROP_FPS) or 30.0
        self._count = max(1, min(int(setting(cv2.CAP_PROP_FRAME_COUNT)), MAX_FRAMES))
        self.times_s: Sequence[float] | None = [index / self._fps for index in range(self._count)]

    def __iter__(self) -> Iterator[Shot]:
        time_s = -1 / self._fps
        count = 0
        with closing(self._decoded()) as decoded:
            for stamp_s, image in decoded:
                time_s = stamp_s if self._follows_stamps and stamp_s > time_s else time_s + 1 / self._fps
                count += 1
                yield time_s, reoriented(image, UPRIGHT, self.orientation)
        self.close()
        if max(count, time_s * self._fps + 1) < 0.99 * self._count - 2:
            raise InputError(f"{self._path}: the video is cut short: {count} of its {self._count} frames can be read")

    def close(self) -> None:
        self._capture.release()

    def _decoded(self) -> Decoded:
        tags = self._pixel_format, self._pixel_format[::-1]
        if self._pixel_format == GREY_16:
            self._capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
        elif any(map(DEEP_GREY.fullmatch, tags)):
            return _decode_deep(self._path, "gray16le")
        elif any(map(DEEP_COLOUR.fullmatch, tags)):
            return _decode_deep(self._path, "rgb48le")
        return _decode(self._capture)


def _decode(capture: cv2.VideoCapture) -> Decoded:
    failures = 0
    while failures < BAD_FRAMES_IN_A_ROW:
        read, image = capture.read()
        failures = 0 if read else failures + 1
        if read:
            yield capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, from_bgr(image)


def _decode_deep(path: Path, pixel_format: str) -> Decoded:
    try:
        import av
    except ModuleNotFoundError as error:
        raise MissingExtraError(f"{path}: video of this bit depth", "video") from error
    # A file that ends early is reported by the count of its frames.
    with suppress(av.FFmpegError), av.open(str(path.absolute())) as container:
        track = container.streams.video[0]
        start_s = float((track.start_time or 0) * (track.time_base or 0))
        for packet in container.demux(track):
            with suppress(av.InvalidDataError):
                for frame in track.decode(packet):
                    stamp_s = -math.inf if frame.time is None else frame.time - start_s
                    yield stamp_s, frame.to_ndarray(format=pixel_format)
