"""Frames that their files say to turn, and frames whose tags are all the telemetry there is."""

import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base


@pytest.fixture
def track(run, world):
    def tracked(flight, source, *more):
        lon, lat = flight.lon_lat(0)
        return run("track", source, world.path, "--threads", 1, "--near", f"{lat},{lon}", "--radius", 60, *more)

    return tracked


def write_jpegs(flight, describe):
    """`describe` fills a frame's EXIF, and gives its XMP."""
    Path("frames").mkdir()
    for index in range(len(flight.poses)):
        exif = Image.Exif()
        xmp = describe(index, exif) or b""
        Image.fromarray(flight.visible(index)).save(f"frames/{index}.jpg", quality=95, exif=exif, xmp=xmp)


def write_turned_mp4(flight):
    """The track header's matrix asks for a quarter turn clockwise, as a phone's does."""
    video = cv2.VideoWriter("flight.mp4", cv2.VideoWriter_fourcc(*"mp4v"), 4, (256, 192))
    for index in range(len(flight.poses)):
        video.write(flight.visible(index)[..., ::-1].copy())
    video.release()
    content = bytearray(Path("flight.mp4").read_bytes())
    matrix_at = content.rindex(b"tkhd") + 44
    content[matrix_at : matrix_at + 20] = struct.pack(">5i", 0, 65536, 0, -65536, 0)
    Path("flight.mp4").write_bytes(content)


@pytest.mark.parametrize(
    ("orientation", "logged", "options"),
    [
        (6, {"pitch": 0}, ["--mount", "0,30,0"]),
        (3, {"pitch": None, "roll": None, "gimbal_pitch": -60, "gimbal_roll": 0}, []),
        ("mp4", {"pitch": None, "roll": None}, ["--gimbal-pitch", -60]),
    ],
    ids=["mount", "gimbal", "mp4"],
)
def test_the_camera_turns_with_the_frames(track, record, orientation, logged, options):
    """The camera looks 58 m ahead, so a turn that is missed puts the aircraft 80 m off or more."""
    flight = record(6, pitch_deg=30)
    if orientation == "mp4":
        write_turned_mp4(flight)
    else:
        write_jpegs(flight, lambda index, exif: exif.update({Base.Orientation: orientation}))
    flight.write_log(**logged)
    flight.write_camera()
    source = "flight.mp4" if orientation == "mp4" else "frames"
    last = track(flight, source, "--telemetry", "log.csv", "--camera", "camera.json", *options).json[-1]
    assert last["state"] == "fixed"
    assert flight.miss_m(last) < 6


def test_with_no_camera_the_heading_turns_with_the_frames(track, record, given):
    flight = record(2)
    write_turned_mp4(flight)
    flight.write_log()
    track(flight, "flight.mp4", "--telemetry", "log.csv")
    assert given[0]["image"].shape[:2] == (256, 192)
    assert given[0]["prior"].heading_deg == 358  # what was the left edge is now the top


@pytest.fixture
def tagged(record):
    flight = record(6, pitch_deg=30)

    def describe(index, exif):
        lon, lat = flight.lon_lat(index)
        exif[IFD.Exif] = {Base.FocalLengthIn35mmFilm: round(240 * np.hypot(36, 24) / 320)}
        exif[IFD.GPSInfo] = {GPS.GPSLatitude: (0.0, 0.0, lat * 3600), GPS.GPSLongitude: (0.0, 0.0, lon * 3600)}
        names = {"GimbalYawDegree": 88, "GimbalPitchDegree": -60, "GimbalRollDegree": 0, "RelativeAltitude": 100}
        return f"<a {' '.join(f'drone-dji:{name}={str(value)!r}' for name, value in names.items())}/>".encode()

    write_jpegs(flight, describe)
    return flight


def test_a_folder_of_tagged_stills_needs_nothing_else(track, tagged):
    outcome = track(tagged, "frames", "--fps", 4)
    assert tagged.miss_m(outcome.json[-1]) < 6
    assert "against the withheld GPS" in outcome.err


def test_tags_come_last_and_can_be_refused(track, tagged, given):
    tagged.write_log(heading=70, pitch=None, roll=None)
    track(tagged, "frames", "--telemetry", "log.csv")
    assert (given[-1]["prior"].heading_deg, given[-1]["prior"].pitch_deg) == pytest.approx((70, 30))
    track(tagged, "frames", "--fps", 4, "--no-tags")
    assert (given[-1]["prior"].pitch_deg, given[-1]["locator"].camera) == (None, None)
