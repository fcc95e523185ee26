import json
import socket
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pytest

from navmatch import Tracker, read_learnt
from navmatch.cli import common


@pytest.fixture
def track(run, world):
    return lambda source, *more: run("track", source, world.path, "--threads", 1, *more)


@pytest.fixture
def logged(track, recording):
    """With the log, the calibration and a start."""
    lon, lat = recording.lon_lat(0)
    known = "--telemetry", "log.csv", "--camera", "camera.json", "--near", f"{lat},{lon}", "--radius", 50
    return lambda source, *more: track(source, *known, *more)


def test_a_video_with_telemetry(logged, recording, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)  # nothing may be sent or listened for
    recording.write_video()
    recording.write_log(start_s=100)
    assert logged("flight.avi", "--clock-offset", 100, "-o", "out.geojson", "--plot", "out.png").status == 0
    features = json.loads(Path("out.geojson").read_text())["features"]
    assert len(features) == 10
    assert recording.miss_m(features[-1]["properties"]) < 4
    assert Path("out.png").is_file()


def test_a_replay_is_reproducible(logged):
    first, second = ([line | {"time_ms": 0} for line in logged("frames").json] for _ in range(2))
    assert first == second
    assert first[-1]["state"] == "fixed"


def test_a_corrupt_frame_does_not_end_the_flight(logged):
    Path("frames/006.png").write_text("corrupt")
    outcome = logged("frames")
    assert (outcome.json[6]["state"], outcome.json[6]["reason"]) == ("coasting", "no_frame")
    assert outcome.json[-1]["state"] == "fixed"
    assert "006.png" in outcome.err


def test_infrared_carries_a_flight_in_the_dark(logged, recording):
    recording.write_frames("thermal", bands=3)
    for path in Path("frames").iterdir():
        cv2.imwrite(str(path), np.zeros((192, 256, 3), np.uint8))
    assert logged("frames").status == 1
    last = logged("frames", "--ir", "thermal").json[-1]
    assert last["state"] == "fixed"
    assert recording.miss_m(last) < 4


@pytest.mark.parametrize("pitch", [("--pitch", 30), ("--mount", "0,30,0"), ("--gimbal-pitch", -60)], ids=lambda p: p[0])
def test_subtitles_give_the_camera_and_an_option_the_pitch(track, record, pitch):
    flight = record(pitch_deg=30)
    flight.write_frames()
    flight.write_subtitles()
    outcome = track("frames", "--fps", 4, "--telemetry", "flight.srt", "--use-gps", "--gps-until", 0.5, *pitch)
    assert outcome.json[-1]["state"] == "fixed"
    assert flight.miss_m(outcome.json[-1]) < 6  # the frame's centre lies 58 m ahead
    assert "against the withheld GPS, over the 8 frames from 0.5 s on" in outcome.err


def test_a_field_of_view_is_a_camera(track, recording, given):
    track("frames", "--fps", 4, "--hfov", recording.hfov_deg)
    assert given[0]["locator"].camera.focal_px == pytest.approx(240)


def test_options_overrule_the_telemetry(logged, recording, given):
    recording.write_log(roll=20, pitch=-15)
    logged("frames", "--roll", 0, "--pitch", 0)
    assert {(call["prior"].roll_deg, call["prior"].pitch_deg, call["prior"].heading_deg) for call in given} == {
        (0, 0, 88)
    }


def test_the_summary_scores_against_a_truth(logged, recording):
    """The truth is moved by 0.0002 degrees of latitude, which is 22.3 m."""
    rows = [(index / 4, *recording.lon_lat(index)) for index in range(10)]
    Path("truth.csv").write_text("time,lon,lat\n" + "".join(f"{t},{lon},{lat + 0.0002}\n" for t, lon, lat in rows))
    summary = logged("frames", "--truth", "truth.csv", "--map-error", 1).err
    assert "against truth.csv, over the 10 frames:" in summary
    assert float(summary.partition("median ")[2].split()[0]) == pytest.approx(22.3, abs=2)


def test_a_gps_in_use_is_no_truth(logged, given):
    assert "against" not in logged("frames", "--use-gps").err
    assert "against the withheld GPS, over the 10 frames:" in logged("frames").err


def test_a_video_cut_short_keeps_what_there_was(logged, recording, given):
    recording.write_video()
    content = Path("flight.avi").read_bytes()
    Path("short.avi").write_bytes(content[: len(content) // 2])
    logged("short.avi", "-o", "out.jsonl").refused("short.avi", "cut short")
    assert 2 < len(Path("out.jsonl").read_text().splitlines()) < 7


def test_an_interruption_loses_nothing(logged, monkeypatch):
    update = Tracker.update

    def interrupted(self, time_s, *values, **named):
        if time_s > 1.1:
            raise KeyboardInterrupt
        return update(self, time_s, *values, **named)

    monkeypatch.setattr(Tracker, "update", interrupted)
    outcome = logged("frames", "-o", "out.csv", "--plot", "out.png")
    assert outcome.status == 130
    assert "over the 5 frames" in outcome.err
    assert len(Path("out.csv").read_text().splitlines()) == 1 + 5
    assert Path("out.png").is_file()


def test_progress_shows_without_a_terminal(logged, given, monkeypatch):
    monkeypatch.setattr(common, "PROGRESS_LINE_S", 0)
    assert "navmatch: 3 of 10 done; 0 frames fixed, 0 coasting, 3 lost\n" in logged("frames").err


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--clock-offset", 50, "--fps", 4], ["log.csv", "does not cover", "--clock-offset"]),
        (["--pitch", 45, "--gimbal-pitch", -45], ["not both"]),
        (["--size", "big"], ["--size", "1280x720"]),
        (["--truth", "bare.csv"], ["bare.csv", "no latitude"]),
        (["--truth", "bare.csv", "-o", "bare.csv"], ["bare.csv", "also an input"]),
        (["--learnt", "camera.json"], ["camera.json", "learnt"]),
        (["--save-learnt", "camera.json"], ["camera.json", "also an input"]),
        (["--save-learnt", "a.json", "-o", "a.json"], ["same name"]),
        (["--report", "report.pdf"], ["report.pdf", ".html"]),
        (["--autopilot", "px4"], ["--link"]),
    ],
)
def test_refusals(logged, recording, options, words):
    recording.write_log("bare.csv", lat=None, lon=None)
    logged("frames", *options).refused(*words)


@pytest.mark.parametrize(
    ("start_s", "options", "frames"),
    [
        (0, [], 0),
        (0, ["--use-gps"], 10),
        (0, ["--use-gps", "--gps-until", 1], 4),
        (0, ["--use-gps", "--gps-until", 0], 0),
        (100, ["--use-gps", "--gps-until", 101], 4),
        (1.8e9, ["--gps-until", 1], 4),
        (0, ["--truth", "log.csv"], 0),
    ],
)
def test_the_tracker_sees_only_the_gps_that_it_may(logged, recording, given, start_s, options, frames):
    recording.write_log(start_s=start_s)
    logged("frames", *options)
    assert [call["gnss"] is not None for call in given] == [True] * frames + [False] * (10 - frames)
    assert not any(call["prior"].lat or call["background"] for call in given)


def test_what_is_learnt_reaches_the_next_flight(logged, request):
    assert logged("frames", "--use-gps", "--save-learnt", "learnt.json").status == 0
    saved = read_learnt("learnt.json")
    given = request.getfixturevalue("given")
    outcome = logged("frames", "--learnt", "learnt.json", "--save-learnt", "learnt.json")
    assert given[0]["learnt"] == saved == read_learnt("learnt.json")
    assert "learnt.json: not written" in outcome.err


def test_a_flight_goes_on_with_nowhere_to_keep_its_history(logged, given, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tempfile, "tempdir", "absent")
        outcome = logged("frames", "--use-gps", "--report", "report.html")
    assert len(outcome.json) == 10
    assert outcome.err.count("the summary and the report end at 0.0 s") == 1


def test_a_flight_with_no_fix_names_a_height_in_feet(logged, recording):
    recording.write_log(height=328)
    outcome = logged("frames", "--report", "report.html")
    assert outcome.status == 1
    assert "not 328. Is it in feet" in outcome.err
    assert "not 328. Is it in feet" in Path("report.html").read_text()


def test_a_flight_with_no_fix_names_a_start_that_is_off_the_map(logged, recording):
    lon, lat = recording.lon_lat(0)
    assert "latitude and longitude were swapped" in logged("frames", "--near", f"{lon},{lat}").err


def test_a_flight_over_other_ground_blames_no_prior(logged):
    for path in Path("frames").iterdir():
        cv2.imwrite(str(path), cv2.imread(str(path))[:, ::-1])
    outcome = logged("frames")
    assert outcome.status == 1 and "prior" not in outcome.err


def test_a_flight_that_ends_before_its_gps_does_says_why_it_has_no_score(logged, given):
    assert "before --gps-until withheld the GPS" in logged("frames", "--gps-until", 30).err


def test_an_elevation_model_that_misses_the_flight_is_named_once(logged, raster):
    raster("small.tif", np.full((8, 8), 450, np.float32))
    outcome = logged("frames", "--dem", "small.tif")
    assert outcome.status == 0 and outcome.err.count("has no height under the aircraft") == 1


def test_a_flight_goes_on_past_a_truncated_elevation_model(logged, raster):
    terrain = raster("cut.tif", np.full((640, 768), 450, np.float32))
    terrain.write_bytes(terrain.read_bytes()[:100_000])
    outcome = logged("frames", "--dem", "cut.tif")
    assert outcome.status == 0 and outcome.err.count("truncated") == 1


def test_a_video_given_as_telemetry_is_named_as_one(track):
    track("frames", "--telemetry", "flight.mp4").refused("flight.mp4", ".srt")
