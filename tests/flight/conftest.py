"""A recorded flight as a pilot has it, rendered with no help from navmatch's camera or simulator."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pyproj
import pytest

from navmatch import TrackPoint
from navmatch.flight import session

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # the command does this before any video is opened

GEOD = pyproj.Geod(ellps="WGS84")
SIZE, FOCAL_PX, HEIGHT_M, FPS = (256, 192), 240.0, 100.0, 4


@dataclass
class Recording:
    """Poses are (x, y, heading), in the world's pixels and degrees. The camera looks `pitch_deg` ahead."""

    world: object
    poses: list
    pitch_deg: float = 0.0
    hfov_deg = float(np.degrees(2 * np.arctan(SIZE[0] / 2 / FOCAL_PX)))

    def frame(self, index, zoom=1.0):
        """Red, green, blue and infrared."""
        x, y, heading_deg = self.poses[index]
        middle = (np.array(SIZE) - 1) / 2
        rays = np.array([[1, 0, -middle[0]], [0, 1, -middle[1]], [0, 0, zoom * FOCAL_PX]])  # right, back and down
        cos, sin = np.cos(np.radians(self.pitch_deg)), np.sin(np.radians(self.pitch_deg))
        level = np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]]) @ rays
        map_from_frame = (
            self.world.homography(x, y, heading_deg, 1.0, (1, 1)) @ np.diag([HEIGHT_M, HEIGHT_M, 1]) @ level
        )
        return cv2.warpPerspective(self.world.later, map_from_frame, SIZE, flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)

    def visible(self, index, zoom=1.0):
        return np.ascontiguousarray(self.frame(index, zoom)[..., :3])

    def lon_lat(self, index):
        return self.world.lon_lat(*self.poses[index][:2])

    def miss_m(self, line, index=-1):
        return GEOD.inv(line["lon"], line["lat"], *self.lon_lat(index))[2]

    def write_frames(self, folder="frames", bands=slice(2, None, -1)):
        Path(folder).mkdir()
        for index in range(len(self.poses)):
            cv2.imwrite(f"{folder}/{index:03}.png", self.frame(index)[..., bands])

    def write_video(self, name="flight.avi", fps=FPS):
        video = cv2.VideoWriter(name, cv2.VideoWriter_fourcc(*"MJPG"), fps, SIZE)
        for index in range(len(self.poses)):
            video.write(self.visible(index)[..., ::-1].copy())
        video.release()

    def write_log(self, name="log.csv", start_s=0.0, **columns):
        """`columns` replace the true values, or with None leave them out."""
        rows = []
        for index, (_, _, heading_deg) in enumerate(self.poses):
            lon, lat = self.lon_lat(index)
            row = {"time": start_s + index / FPS, "lat": lat, "lon": lon, "heading": heading_deg, "height": HEIGHT_M}
            row |= {"roll": 0, "pitch": self.pitch_deg} | columns
            rows.append({key: value for key, value in row.items() if value is not None})
        Path(name).write_text("\n".join(",".join(map(str, row)) for row in [rows[0], *(r.values() for r in rows)]))

    def write_subtitles(self, name="flight.srt", more=lambda index: ""):
        """With the 35 mm equivalent focal length, and no angles."""
        focal_mm = FOCAL_PX * np.hypot(36, 24) / np.hypot(*SIZE)
        entries = []
        for index in range(len(self.poses)):
            stamps = (f"00:00:{each / FPS:06.3f}".replace(".", ",") for each in (index, index + 1))
            lon, lat = self.lon_lat(index)
            body = f"[focal_len: {focal_mm:.2f}] {more(index)}[latitude: {lat:.7f}] [longitude: {lon:.7f}]"
            entries.append(f"{index + 1}\n{' --> '.join(stamps)}\n{body} [rel_alt: {HEIGHT_M} abs_alt: 500]\n")
        Path(name).write_text("\n".join(entries))

    def write_camera(self, name="camera.json"):
        matrix = [[FOCAL_PX, 0, (SIZE[0] - 1) / 2], [0, FOCAL_PX, (SIZE[1] - 1) / 2], [0, 0, 1]]
        values = {"image_width": SIZE[0], "image_height": SIZE[1], "camera_matrix": matrix}
        Path(name).write_text(json.dumps(values | {"distortion_coefficients": [0] * 5}))


@pytest.fixture
def record(world, tmp_path, monkeypatch):
    """Makes a flight to the east at 12 m/s, or along `poses`, whose files go to the working folder."""
    monkeypatch.chdir(tmp_path)

    def make(frames=10, pitch_deg=0.0, poses=None):
        return Recording(world, poses or [(250 + 6 * index, 320, 88) for index in range(frames)], pitch_deg)

    return make


@pytest.fixture
def recording(record):
    """frames/, log.csv and camera.json."""
    flight = record()
    flight.write_frames()
    flight.write_log()
    flight.write_camera()
    return flight


@pytest.fixture
def given(monkeypatch):
    """What a stand-in for the tracker was given: a dict for each frame, with the tracker's own arguments in it."""
    calls = []

    class Tracker:
        learnt = None

        def __init__(self, locator, start=None, **options):
            self.made_with = {"locator": locator, "start": start, **options}

        def update(self, time_s, image, infrared=None, prior=None, mask=None, gnss=None):
            values = {
                "time_s": time_s,
                "image": image,
                "infrared": infrared,
                "prior": prior,
                "mask": mask,
                "gnss": gnss,
            }
            calls.append(self.made_with | values)
            return TrackPoint(time_s=time_s, state="lost", reason="searching")

        def close(self):
            pass

    monkeypatch.setattr(session, "Tracker", Tracker)
    return calls
