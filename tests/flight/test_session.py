import logging
from pathlib import Path

import cv2
import numpy as np
import pytest

import navmatch
from navmatch import Camera, Gnss, InputError, Locator, OutputError, Prior, Session
from navmatch.flight import pacing, readings
from navmatch.flight import session as sessions


class Kept:
    """An output."""

    def __init__(self, error=None):
        self.given, self.closed, self.error = [], False, error

    def give(self, point, exposed_s):
        if self.error:
            raise self.error
        self.given.append((point, exposed_s))

    def close(self):
        self.closed = True


class Steady:
    """Telemetry of one's own."""

    def prior_at(self, time_s):
        return Prior(heading_deg=10 * time_s)

    def gnss_at(self, time_s):
        return Gnss(54.1, 5.9)


@pytest.fixture
def locator(reference):
    return Locator(reference, camera=Camera.from_focal((256, 192), 240), threads=1)


def fly(locator, footage="frames", log="log.csv", **options):
    with Session(locator, footage, telemetry=navmatch.read_telemetry(log), **options) as session:
        return list(session)


def test_a_flight_in_a_few_lines(locator, recording):
    outputs = [Kept(), navmatch.Logbook("track.gpx")]
    points = fly(locator, outputs=outputs, use_gps=True, gps_until_s=0.5)
    assert points[-1].state == "fixed"
    assert recording.miss_m(points[-1].to_dict()) < 4
    assert [point for point, _ in outputs[0].given] == points
    assert outputs[0].closed
    assert Path("track.gpx").read_text().count("<trkpt") == sum(point.lat is not None for point in points)


def test_frames_and_telemetry_of_ones_own(locator, given):
    with Session(locator, telemetry=Steady(), latency_s=0.25, clock_offset_s=1) as session:
        assert session.update(2.25, np.zeros((192, 256), np.uint8)).time_s == 2
        with pytest.raises(InputError, match="no footage"):
            list(session)
    assert given[0]["prior"].heading_deg == 30


@pytest.mark.parametrize("error", [OutputError("track.csv: cannot be written"), OSError("track.csv: disk full")])
def test_an_output_that_fails_is_reported_once_and_stops_nothing(locator, recording, given, caplog, error):
    outputs = [Kept(error), Kept()]
    fly(locator, outputs=outputs)
    assert len(outputs[1].given) == 10
    assert caplog.record_tuples == [("navmatch.flight.session", logging.WARNING, f"{error}; navigation goes on")]


def test_outputs_are_closed_when_the_session_cannot_start(locator, recording):
    output = Kept()
    with pytest.raises(InputError, match="nothing"):
        fly(locator, "nothing.mp4", outputs=[output])
    assert output.closed


def test_the_telemetry_carries_a_start_on_by_its_changes(locator, record, given):
    """A log with heights above sea level and a heading of its own making, put right by what the user knows."""
    flight = record(poses=[(300, 300, 350), (300, 300, 355), (300, 300, 5)])
    flight.write_frames()
    flight.write_log(height=620)
    fly(locator, start=Prior(heading_deg=100, height_m=120))
    assert [call["prior"].heading_deg for call in given] == pytest.approx([100, 105, 115])
    assert [call["prior"].height_m for call in given] == [120] * 3


def test_a_zoom_is_in_the_camera_and_a_change_of_zoom_is_undone(reference, record, given):
    flight = record(poses=[(380, 320, 0)] * 3)
    zooms = 1.5, 3.0, 1.0
    Path("frames").mkdir()
    for index, zoom in enumerate(zooms):
        cv2.imwrite(f"frames/{index}.png", flight.visible(index, zoom)[..., ::-1])
    flight.write_subtitles(more=lambda index: f"[dzoom_ratio: {zooms[index] * 10000:.0f}, delta:0] ")
    fly(Locator(reference), log="flight.srt")
    assert given[0]["locator"].camera.focal_px == pytest.approx(360, rel=0.01)
    assert given[0]["mask"] is None
    for call, seen_share in zip(given[1:], (0.25, 1), strict=True):
        seen = call["mask"] == 0
        assert seen.mean() == pytest.approx(seen_share, abs=0.02)
        assert np.corrcoef(call["image"][seen].ravel(), given[0]["image"][seen].ravel())[0, 1] > 0.95


@pytest.mark.parametrize("given_px", [240, 480])
def test_a_calibration_is_zoomed_only_if_it_is_not_already(reference, recording, given, given_px):
    recording.write_subtitles(more=lambda index: "[dzoom_ratio: 20000, delta:0] ")
    fly(Locator(reference, camera=Camera.from_focal((256, 192), given_px)), log="flight.srt")
    assert given[0]["locator"].camera.focal_px == pytest.approx(480)


def test_a_recording_plays_in_real_time_for_an_autopilot(locator, recording, given, monkeypatch):
    """The fourth frame takes 0.7 s, so that the next two are overdue."""
    clock = [1000.0]

    class Slow(Kept, Steady):
        def give(self, point, exposed_s):
            super().give(point, exposed_s)
            clock[0] += 0.7 if len(self.given) == 4 else 0

    for module in (sessions, readings):
        monkeypatch.setattr(module, "Autopilot", Slow)
    monkeypatch.setattr(pacing, "now_s", lambda: clock[0])
    monkeypatch.setattr(pacing.time, "sleep", lambda wait_s: clock.append(clock.pop() + wait_s))
    autopilot = Slow()
    with Session(locator, navmatch.Footage("frames", fps=4), outputs=[autopilot], clock_offset_s=-1000) as session:
        times_s = [point.time_s for point in session]
    assert times_s == [0, 0.25, 0.5, 0.75, 1.5, 1.75, 2, 2.25]
    assert session.skipped == 2
    assert [exposed_s - 1000 for _, exposed_s in autopilot.given] == pytest.approx(times_s)
    assert [call["prior"].heading_deg / 10 for call in given] == pytest.approx(times_s)  # it is the telemetry too
