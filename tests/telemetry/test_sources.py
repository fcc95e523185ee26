"""Frames from videos, folders, bags and live cameras."""

import queue
import struct
import threading
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

from navmatch import InputError
from navmatch.flight.sources import is_live, live, open_frames, with_partners
from tests.telemetry.logfiles import UNIX_S, BagWriter

RNG = np.random.default_rng(0)
COUNTS = RNG.integers(2000, 2040, (48, 64)).astype(np.uint16)  # as a thermal camera's: all one value in 8 bits
PICTURE = cv2.resize(RNG.integers(0, 256, (3, 4, 3)).astype(np.uint8), (64, 48), interpolation=cv2.INTER_CUBIC)


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shots_of(name, **settings):
    with closing(open_frames(name, **settings)) as frames:
        return frames, list(frames)


def write_video(name, codec, pixel_format, image, given_as):
    with av.open(name, "w") as container:
        track = container.add_stream(codec, rate=5, width=64, height=48, pix_fmt=pixel_format)
        for _ in range(3):
            container.mux(track.encode(av.VideoFrame.from_ndarray(image, format=given_as)))
        container.mux(track.encode())


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format"),
    [
        ("a.mkv", "ffv1", "gray16le"),
        ("a.mkv", "ffv1", "gray14le"),
        ("a.mov", "png", "gray16be"),
        ("a.mov", "png", "rgb48be"),
    ],
)
def test_deep_video_keeps_its_depth(name, codec, pixel_format):
    image = np.dstack([COUNTS, COUNTS + 100, COUNTS + 200]) if "rgb" in pixel_format else COUNTS
    write_video(name, codec, pixel_format, image, "rgb48le" if image.ndim == 3 else "gray16le")
    times_s, images = zip(*shots_of(name)[1], strict=True)
    assert times_s == pytest.approx([0, 0.2, 0.4])
    assert images[-1].dtype == np.uint16
    np.testing.assert_allclose(images[-1], image, atol=4 if "14" in pixel_format else 0)


@pytest.mark.parametrize(("quarters", "orientation"), [(0, 1), (1, 6), (2, 3), (3, 8)])
def test_a_videos_rotation_is_applied_and_told(quarters, orientation):
    write_video("a.mp4", "mpeg4", "yuv420p", PICTURE, "rgb24")
    content = bytearray(Path("a.mp4").read_bytes())
    cos, sin = [(1, 0), (0, 1), (-1, 0), (0, -1)][quarters]
    matrix_at = content.index(b"tkhd") + 44
    struct.pack_into(">5i", content, matrix_at, cos << 16, sin << 16, 0, -sin << 16, cos << 16)
    Path("a.mp4").write_bytes(content)
    frames, shots = shots_of("a.mp4")
    assert frames.orientation == orientation
    assert np.abs(shots[0][1] - np.rot90(PICTURE, -quarters).astype(float)).mean() < 8


def write_folder(orientations=(1, 1), zone=None):
    Path("frames").mkdir()
    for index, orientation in enumerate(orientations):
        tags = Image.Exif()
        tags[Base.Orientation] = orientation
        taken = {Base.DateTimeOriginal: f"2026:05:01 12:00:0{index}", Base.SubsecTimeOriginal: "25"}
        tags[IFD.Exif] = taken | ({Base.OffsetTimeOriginal: zone} if zone else {})
        Image.fromarray(PICTURE).save(f"frames/{index}.jpg", exif=tags, quality=95)


def test_a_folders_frames_are_all_turned_as_the_first():
    write_folder([6, 1, 3, 8, 5])
    frames, shots = shots_of("frames")
    assert frames.orientation == 6
    assert all(np.abs(image - np.rot90(PICTURE, -1).astype(float)).mean() < 5 for _, image in shots)


@pytest.mark.parametrize(
    ("zone", "logged_s", "first_s", "utc_offset_s"),
    [
        (None, None, 7200.25, None),
        ("+02:00", None, 0.25, 0),
        ("-03:30", None, 19_800.25, 0),
        ("+02:00", [0, 5, 10], 0.25, 0),
        ("+02:00", [7200, 7205, 7210], 7200.25, -7200),  # telemetry by the same local clock
    ],
)
def test_exif_time_is_utc_only_with_its_zone(zone, logged_s, first_s, utc_offset_s):
    write_folder(zone=zone)
    frames, _ = shots_of("frames", times_s=logged_s and [UNIX_S + each for each in logged_s])
    assert (frames.times_s[0] - UNIX_S, frames.utc_offset_s) == (first_s, utc_offset_s)


def test_a_bad_frame_is_reported_once(caplog):
    write_folder([6, 6])
    Path("frames/0.jpg").write_text("corrupt")
    for _ in range(2):
        frames, shots = shots_of("frames", fps=1)
        assert ([image is None for _, image in shots], frames.orientation) == ([True, False], 6)
    assert len(caplog.messages) == 1


def image_message(bag, index, encoding, pixels):
    header = bag.header(UNIX_S * 10**6 + index * 200_000)
    if encoding == "png":
        return bag.make("sensor_msgs/CompressedImage", header, "png", cv2.imencode(".png", pixels)[1].ravel())
    rows = np.pad(np.ascontiguousarray(pixels).view(np.uint8).reshape(48, -1), ((0, 0), (0, 4)))
    high_byte_first = int(pixels.dtype.byteorder == ">")
    return bag.make("sensor_msgs/Image", header, 48, 64, encoding, high_byte_first, rows.shape[1], rows.ravel())


def write_images(name, topics):
    with BagWriter(Path(name)) as bag:
        for index in range(3):
            for topic, image in topics.items():
                bag.add(topic, UNIX_S * 10**6 + index * 200_000 + 40_000, image_message(bag, index, *image))


def bayer_rggb(image):
    rows, columns = np.indices(image.shape[:2])
    return image[rows, columns, rows % 2 + columns % 2]


@pytest.mark.parametrize(
    ("name", "encoding", "stored", "expected", "tolerance"),
    [
        ("a.bag", "rgb8", PICTURE, PICTURE, 0),
        ("sqlite", "bgr8", PICTURE[..., ::-1], PICTURE, 0),
        ("mcap", "png", PICTURE[..., ::-1], PICTURE, 0),
        ("a.bag", "png", COUNTS, COUNTS, 0),
        ("a.bag", "mono16", COUNTS.astype(">u2"), COUNTS, 0),
        ("a.bag", "bayer_rggb8", bayer_rggb(PICTURE), PICTURE, 3),
    ],
    ids=["rgb8", "bgr8", "png", "deep png", "mono16", "bayer"],
)
def test_a_bags_images(name, encoding, stored, expected, tolerance):
    write_images(name, {"/camera/image": (encoding, stored)})
    frames, shots = shots_of(name)
    assert [time_s - UNIX_S for time_s, _ in shots] == pytest.approx([0, 0.2, 0.4], abs=1e-5)
    assert (len(frames.times_s), frames.times_s[0], frames.utc_offset_s) == (3, UNIX_S, 0)
    assert shots[-1][1].dtype == expected.dtype
    assert np.abs(shots[-1][1] - expected.astype(float)).mean() <= tolerance


def test_a_bag_with_two_cameras():
    topics = {"/rgb": ("rgb8", PICTURE), "/thermal": ("mono16", COUNTS), "/odd": ("nv24", PICTURE)}
    write_images("a.bag", topics)
    with pytest.raises(InputError, match=r"/rgb, /thermal, /odd; name one, as in a\.bag:/rgb"):
        open_frames("a.bag")
    with pytest.raises(InputError, match="'nv24'"):
        shots_of("a.bag:/odd")
    pairs = list(with_partners(open_frames("a.bag:/rgb"), open_frames("a.bag:/thermal")))
    assert [(image.shape, infrared.dtype) for _, image, infrared in pairs] == [((48, 64, 3), np.uint16)] * 3


def test_what_is_live():
    Path("7").mkdir()
    Path("what a flight! .mp4").touch()
    cameras = "0", "/dev/video2", "/dev/v4l/by-id/usb-cam-video-index0", "rtsp://camera/main", "v4l2src ! appsink"
    assert all(map(is_live, cameras))
    assert not any(map(is_live, ("7", "flight.mp4", "what a flight! .mp4", "a.bag:/rgb", "C:/flight.mp4")))


@pytest.fixture
def rig(monkeypatch):
    """A camera with three modes, whose frames and clock the test supplies. A None among the frames is a timeout."""
    rig = SimpleNamespace(openings=[], frames=queue.Queue(), waiting=threading.Semaphore(0), time_s=0.0, answers=True)

    class Capture:
        def __init__(self, *arguments):
            rig.openings.append(arguments)
            self.asked = {}

        def isOpened(self):  # noqa: N802
            return rig.answers

        def release(self):
            pass

        def set(self, key, value):
            self.asked[key] = value

        def get(self, key):
            large = self.asked.get(cv2.CAP_PROP_FRAME_WIDTH, 0) > 640
            rate_hz = 5 if large and cv2.CAP_PROP_FOURCC not in self.asked else 30
            width, height = (1280, 720) if large else (640, 480)
            return {cv2.CAP_PROP_FRAME_WIDTH: width, cv2.CAP_PROP_FRAME_HEIGHT: height, cv2.CAP_PROP_FPS: rate_hz}[key]

        def read(self):
            rig.waiting.release()
            image = rig.frames.get()
            return image is not None, image

    def deliver(*values):
        for value in values:
            assert rig.waiting.acquire(timeout=30)
            rig.frames.put(None if value is None else np.full((4, 4), value, np.uint8))
        assert rig.waiting.acquire(timeout=30)
        rig.waiting.release()

    def close(camera):
        camera._closed.set()
        rig.frames.put(None)
        camera.close()

    rig.deliver, rig.close = deliver, close
    monkeypatch.setattr(cv2, "VideoCapture", Capture)
    monkeypatch.setattr(live, "now_s", lambda: rig.time_s)
    monkeypatch.setattr(live, "SILENCE_S", 0)
    monkeypatch.setattr(live, "RETRY_S", 0)
    return rig


def test_a_live_camera_drops_old_frames(rig):
    camera = open_frames("0")
    rig.deliver(*range(50))
    shots = iter(camera)
    assert next(shots)[1][0, 0] == 49
    rig.time_s = 0.5
    assert next(shots) == (0.5, None)
    rig.close(camera)


def test_a_camera_is_set_to_a_size_and_a_rate(rig, caplog):
    camera = open_frames("/dev/v4l/by-id/usb-cam", fps=30, size=(1280, 720))
    assert (rig.openings, caplog.messages) == ([("/dev/v4l/by-id/usb-cam", cv2.CAP_V4L2)], [])
    assert camera._capture.get(cv2.CAP_PROP_FPS) == 30
    rig.close(camera)
    with pytest.raises(InputError, match="no mode of 1920 x 1080 px; its nearest is 1280 x 720"):
        open_frames("0", size=(1920, 1080))


def test_a_stalled_stream_is_noticed_and_opened_again(rig, caplog):
    camera = open_frames("rtsp://pilot:secret@camera/main")
    *_, settings = rig.openings[0]
    assert settings[settings.index(cv2.CAP_PROP_READ_TIMEOUT_MSEC) + 1] <= 2000
    rig.deliver(None, 1)  # a first frame may be long in coming
    shots = iter(camera)
    assert (next(shots)[1][0, 0], len(rig.openings)) == (1, 1)
    for rig.time_s in (1.0, 2.0, 2.5):
        assert next(shots)[1] is None
    rig.time_s = 3.0
    rig.deliver(9, 2)  # the first is one that the decoder had kept back
    assert (next(shots)[1][0, 0], len(rig.openings)) == (2, 2)
    assert caplog.messages == [
        "rtsp://camera/main: has stalled, with no frame for 2.0 s; trying again",
        "rtsp://camera/main: frames are coming again",
    ]
    rig.close(camera)


def test_a_pipeline_goes_to_gstreamer_or_says_why_not(rig, monkeypatch):
    rig.answers = False
    for built_in, cause in ((False, "built without GStreamer"), (True, "no camera or stream answers")):
        monkeypatch.setattr(cv2.videoio_registry, "hasBackend", lambda _, answer=built_in: answer)
        with pytest.raises(InputError, match=cause):
            open_frames("videotestsrc ! appsink")
    assert [opening[1] for opening in rig.openings] == [cv2.CAP_GSTREAMER]
