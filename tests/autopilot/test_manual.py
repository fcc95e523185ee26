"""The manual's flight from Python, run on a short mission against the mock, on the mock's clock."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from navmatch import Tracker
from navmatch.autopilot import autopilot as autopilots
from navmatch.flight import pacing
from navmatch.flight import session as sessions
from navmatch.io.images import write_image
from navmatch.simulation.autopilot import MockAutopilot, SimulatedWire
from navmatch.simulation.mission import CAMERA, Plan, Route, Scenery

PAGE = Path(__file__).parents[2] / "docs/autopilots.md"
PLAN = Plan(
    takeoff_s=11, climbed_s=23, without_gnss_s=(25, 39), cloud_s=(32, 33), end_s=41, height_m=70, speed_m_s=6, radius_m=60
)  # fmt: skip
FIRST_FRAME_S = 9.0
FPS = 2


def test_the_flight_from_python(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    route = Route(PLAN)
    scenery = Scenery(route)
    scenery.write_map(Path("map.tif"))
    Path("frames").mkdir()
    for number, time_s in enumerate(np.arange(FIRST_FRAME_S, PLAN.end_s, 1 / FPS)):
        write_image(Path(f"frames/{number:03}.jpg"), scenery.frame_at(time_s - 0.06))
    lens = {"camera_matrix": CAMERA.matrix.tolist(), "distortion_coefficients": [0] * 5}
    Path("camera.json").write_text(json.dumps({"image_width": 384, "image_height": 384} | lens))

    mock = MockAutopilot("ardupilot", route.truth_at, {"GPS2_TYPE": 14})
    wire = SimulatedWire(mock)
    names = {}

    def run_until(time_s):
        while mock.now_s < time_s - 1e-3:
            names["autopilot"]._feeder.step()

    def session_clock():
        """The session begins when the first frame was taken."""
        run_until(FIRST_FRAME_S)
        return wire.now_s()

    # Waiting for a frame drives the feed, in place of its thread. Searches are done in turn, not beside the frames.
    monkeypatch.setattr(autopilots, "Port", lambda address: wire)
    monkeypatch.setattr(autopilots, "now_s", wire.now_s)
    monkeypatch.setattr(autopilots.Autopilot, "_run", lambda self: None)
    monkeypatch.setattr(pacing, "now_s", session_clock)
    monkeypatch.setattr(pacing, "time", SimpleNamespace(sleep=lambda wait_s: run_until(mock.now_s + wait_s)))
    monkeypatch.setattr(
        sessions, "Tracker", lambda *given, **options: Tracker(*given, **options | {"background": False})
    )
    (code,) = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    exec(code.replace('"0"', f'navmatch.Footage("frames", fps={FPS})'), names)

    assert len(code.splitlines()) <= 16
    assert "its estimator had a position 100% of the time" in capsys.readouterr().out
    assert mock.rules.breaches == {} and mock.rules.primary == 0
    assert max(miss_m for _, miss_m in mock.rules.misses_m) < 12
    assert Path("track.gpx").stat().st_size > 1000
