import json
import socket
import threading
from pathlib import Path

import cv2
import numpy as np
import pytest

from navmatch import InputError, Tracker
from navmatch.core.geo import offsets_m
from navmatch.flight import sources
from navmatch.io.telemetry import read_telemetry
from navmatch.simulation.flight import Flight, fly

FLIGHT = Flight(frames=12, span_px=200, side_px=208, speed_m_s=10)
CAMERA = """image_width: 208
image_height: 208
camera_matrix: {data: [208, 0, 103.5, 0, 208, 103.5, 0, 0, 1]}
distortion_coefficients: {data: [0, 0, 0, 0, 0]}
"""
SRT = """1
00:00:00,000 --> 00:00:01,000
<font size="28">[latitude: 47.5] [longitude: -8.25] [rel_alt: 100.0 abs_alt: 500] [gb_yaw: 30 gb_pitch: -90 gb_roll: 180]</font>

2
00:00:01,000 --> 00:00:02,000
<font size="28">[latitude: 47.5] [longitude: -8.25] [rel_alt: 110.0 abs_alt: 510] [gb_yaw: 40 gb_pitch: -90 gb_roll: 180]</font>
"""


@pytest.fixture
def shots(world, reference, tmp_path, monkeypatch):
    """A recorded flight in the working folder. The telemetry's clock is 100 s ahead."""
    monkeypatch.chdir(tmp_path)
    taken = list(fly(world.later, reference.sheets[0].georeference, FLIGHT))
    video = cv2.VideoWriter("flight.avi", cv2.VideoWriter_fourcc(*"MJPG"), 5, (208, 208))
    Path("frames").mkdir()
    rows = ["time,heading,roll,pitch,height"]
    for index, shot in enumerate(taken):
        video.write(shot.visible[..., ::-1].copy())
        cv2.imwrite(f"frames/{index}.png", shot.visible[..., ::-1])
        known = shot.telemetry
        rows.append(f"{100 + shot.time_s},{known.heading_deg},{known.roll_deg},{known.pitch_deg},{known.height_m}")
    video.release()
    Path("log.csv").write_text("\n".join(rows))
    Path("camera.yaml").write_text(CAMERA)
    return taken


@pytest.fixture
def track(run, world, shots):
    known = "--telemetry", "log.csv", "--clock-offset", 100, "--camera", "camera.yaml"
    return lambda source, *more: run("track", source, world.path, *known, *more)


def test_a_video_with_telemetry(track, shots, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)  # nothing may be sent or listened for
    assert track("flight.avi", "-o", "out.geojson", "--plot", "out.png").status == 0
    features = json.loads(Path("out.geojson").read_text())["features"]
    assert len(features) == 12
    assert np.hypot(*offsets_m(shots[-1].lon_lat, np.array(features[-1]["geometry"]["coordinates"]))) < 4
    assert Path("out.png").is_file()


def test_a_corrupt_frame_does_not_end_the_flight(track):
    Path("frames/6.png").write_text("corrupt")
    outcome = track("frames")
    assert [point["state"] for point in outcome.json[5:8]] == ["fixed", "coasting", "fixed"]
    assert "6.png" in outcome.err


def test_a_video_cut_short_keeps_what_there_was(track):
    content = Path("flight.avi").read_bytes()
    Path("short.avi").write_bytes(content[: len(content) // 2])
    track("short.avi", "-o", "out.jsonl").refused("short.avi", "cut short")
    assert 3 < len(Path("out.jsonl").read_text().splitlines()) < 8


def test_an_interruption_loses_nothing(track, monkeypatch):
    update = Tracker.update

    def interrupted(self, time_s, *values):
        if time_s > 1.1:
            raise KeyboardInterrupt
        return update(self, time_s, *values)

    monkeypatch.setattr(Tracker, "update", interrupted)
    assert track("flight.avi", "-o", "out.csv").status == 130
    assert len(Path("out.csv").read_text().splitlines()) == 1 + 6


def test_telemetry_must_cover_the_frames(track):
    track("flight.avi", "--clock-offset", 0).refused("log.csv", "does not cover", "--clock-offset")


def test_telemetry_files(tmp_path):
    (tmp_path / "a.SRT").write_text(SRT)
    expected = {"lat": 47.5, "lon": -8.25, "above_takeoff_m": 105, "heading_deg": -145, "pitch_deg": 0, "roll_deg": 0}
    assert read_telemetry(tmp_path / "a.SRT").at(0.5) == pytest.approx(expected, abs=1e-6)
    (tmp_path / "a.csv").write_text("Time (s);Yaw\n0;350\n1;10\n60;20\n")
    assert [read_telemetry(tmp_path / "a.csv").at(time_s) for time_s in (0.75, 30)] == [{"heading_deg": 5}, {}]
    (tmp_path / "a.csv").write_text("time,heading\n1,0\n0.5,0\n")
    with pytest.raises(InputError, match="line 3: time runs backwards"):
        read_telemetry(tmp_path / "a.csv")


def test_a_live_camera_drops_old_frames(monkeypatch):
    frames, emptied = [np.full((4, 4), value, np.uint8) for value in range(50)], threading.Event()

    class Capture:
        isOpened = open = release = lambda *_: True  # noqa: N815

        def read(self):
            return (True, frames.pop(0)) if frames else (emptied.set(), None)

    monkeypatch.setattr(cv2, "VideoCapture", lambda _: Capture())
    camera = sources.open_frames("0", None)
    assert emptied.wait(10)
    shots = iter(camera)
    assert (next(shots)[1][0, 0], next(shots)[1]) == (49, None)
    camera.close()
