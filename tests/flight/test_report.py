"""The score, the diagnosis and the page, on tracks that are made up so that the right answer is known."""

import base64
import gc
import json
import os
import re
import shutil
import subprocess
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest

import navmatch
from navmatch import Camera, Gnss, Locator, Prior, Review, Session, TrackPoint
from navmatch.core.geo import moved
from navmatch.flight import history
from navmatch.flight import session as sessions
from navmatch.metrics.diagnosis import Diagnosis
from navmatch.plots.flight import samples

CAMERA = Camera.from_focal((256, 192), 240)
GREY = np.full((192, 256, 3), 110, np.uint8)
LOST = {"state": "lost", "lat": None, "lon": None, "cov_en_m2": None, "height_m": None}


@pytest.fixture
def review_of(world, reference, monkeypatch):
    """A review of a frame a second. Each is a dict of what differs from a fix at the truth, with a sigma of 2 m."""

    def make(frames, camera=CAMERA, prior=None, with_frames=False, reference=reference, **options):
        now = {}

        class Scripted:
            learnt = None

            def __init__(self, *_, **__):
                pass

            def update(self, time_s, *_, **__):
                lon, lat = moved(np.array(now["truth"]), np.array(now.get("miss_m", (0, 0)))).tolist()
                values = {"state": "fixed", "lat": lat, "lon": lon, "cov_en_m2": ((4, 0), (0, 4)), "height_m": 100}
                values |= {key: value for key, value in now.items() if key in TrackPoint.__dataclass_fields__}
                return TrackPoint(time_s=time_s, **values)

            def prior_at(self, time_s):
                return prior or Prior(pitch_deg=0, roll_deg=0, above_takeoff_m=now.get("height_m") or 100)

            def gnss_at(self, time_s):
                return Gnss(*now["truth"][::-1])

            def close(self):
                pass

        monkeypatch.setattr(sessions, "Tracker", Scripted)
        with Session(Locator(reference, camera=camera), telemetry=Scripted(), **options) as session:
            review = Review(session, with_frames=with_frames)
            middle = world.lon_lat(380, 320)
            for index, frame in enumerate(frames):
                now.clear()
                now.update({"truth": middle} | frame)
                session.update(index, frame.get("image", GREY))
        return review

    return make


def coasting(reason, count=3, **more):
    return [{"state": "coasting", "reason": reason} | more] * count


def findings(review):
    plane = review.session.locator.reference.planes[0]
    return Diagnosis(review, review.history.rows(), plane).findings()


def page_data(path):
    return json.loads(re.search(r'id="data">(.*?)</script>', Path(path).read_text("utf-8"), re.DOTALL)[1])


def decoded(address):
    return cv2.imdecode(np.frombuffer(base64.b64decode(address.partition(",")[2]), np.uint8), cv2.IMREAD_GRAYSCALE)


def test_the_score(review_of):
    before = [{"miss_m": (99, 0)}] * 2
    along_the_ellipse = {"miss_m": (6, 8), "cov_en_m2": ((37, 48), (48, 65))}  # 10 m at a sigma of 10 m
    across_it = {"miss_m": (4, -3), "cov_en_m2": ((37, 48), (48, 65))}  # 5 m at a sigma of 1 m
    flown = [{"miss_m": (0, 3)}] * 2 + [along_the_ellipse, across_it, *coasting("frozen", 1, miss_m=(1, 0))]
    score = review_of(before + flown + [LOST] * 3, use_gps=True, gps_until_s=2).score()
    assert (score.frames, score.compared, score.placed_share, score.fixed_share) == (8, 5, 5 / 8, 4 / 8)
    assert (score.median_m, score.p95_m, score.worst_m) == pytest.approx((3, 9, 10), abs=1e-3)
    assert (score.inside_share, score.longest_gap_s, score.longest_unfixed_s) == (4 / 5, 3, 4)


def test_a_flight_that_was_never_placed_has_a_summary_and_a_page(review_of, tmp_path):
    review = review_of([LOST | {"reason": "no_frame", "image": None}], with_frames=True)
    assert "0% of frames" in review.summary()[1]
    navmatch.write_report(tmp_path / "a.html", review)
    assert "had no position" in (tmp_path / "a.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("stretch", "options", "name"),
    [
        (coasting("no_texture", image=GREY + 120), {}, "cloud"),
        (coasting("no_texture", image=GREY - 100), {}, "dark"),
        (coasting("no_texture"), {}, "blank"),
        (coasting("frozen"), {}, "frozen"),
        (coasting("ambiguous"), {}, "repeating"),
        (coasting("outside_priors"), {}, "contradicted"),
        (coasting("not_on_map"), {}, "changed"),
        (coasting("not_on_map", height_m=20), {}, "too_low"),
        (coasting("not_on_map", truth=(6.0, 54.0)), {}, "off_map"),
        (coasting("not_on_map"), {"prior": Prior(pitch_deg=45, roll_deg=0)}, "oblique"),
        (coasting("not_on_map", 20), {"prior": Prior()}, "no_tilt"),
        (coasting("not_on_map", 20), {"camera": None}, "no_camera"),
        (coasting("not_on_map"), {"start": Prior(lat=54.1, lon=5.94, radius_m=50)}, "wrong_start"),
        (coasting("out_of_time"), {}, "preparing"),
        (coasting("searching"), {}, "waiting"),
        (coasting("frozen") + coasting("unconfirmed"), {}, "frozen"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_causes(review_of, stretch, options, name):
    (finding,) = findings(review_of([*stretch, {}, {}], **options))
    assert (finding.name, finding.spans.tolist()) == (name, [[0, len(stretch)]])
    assert not re.search(r"\bnan\b|[{}]", finding.cause.why + finding.cause.remedy)


def test_a_blank_part_of_the_map_is_named(review_of, scene, raster):
    lake = scene[..., :3].copy()
    lake[100:540, 150:610] = 70
    with navmatch.open_map(raster("lake.tif", lake)) as reference:
        assert findings(review_of(coasting("not_on_map"), reference=reference))[0].name == "plain_map"


def test_the_height_that_is_advised_is_enough(review_of):
    (finding,) = findings(review_of(coasting("not_on_map", height_m=20)))
    advised_m = float(re.search(r"at least (\d+) m", finding.cause.remedy)[1])
    names = [findings(review_of(coasting("not_on_map", height_m=advised_m + more)))[0].name for more in (-2, 2)]
    assert names == ["too_low", "changed"]


def test_the_levelled_frame_and_the_map_show_the_same_ground(review_of, record, scene, tmp_path):
    flight = record(poses=[(300, 400, 50)], pitch_deg=30)
    flight.world = type(flight.world)(**vars(flight.world) | {"later": scene})
    frame = {"image": flight.visible(0), "truth": flight.lon_lat(0), "camera_heading_deg": 50}
    navmatch.write_report("a.html", review_of([frame], prior=Prior(pitch_deg=30, roll_deg=0), with_frames=True))
    (moment,) = page_data("a.html")["moments"]
    levelled, mapped = (decoded(moment[name])[100:250, 130:310].ravel() for name in ("frame", "map"))
    assert np.corrcoef(levelled, mapped)[0, 1] > 0.9


def test_an_ellipse_is_drawn_the_way_it_lies(review_of, tmp_path):
    navmatch.write_report(tmp_path / "a.html", review_of([{"cov_en_m2": ((50.5, 49.5), (49.5, 50.5))}]))
    drawn = page_data(tmp_path / "a.html")["samples"]
    assert (drawn["major_m"], drawn["minor_m"], drawn["turn_deg"]) == ([24.48], [2.45], [-45])  # up and to the right


def test_a_long_flight_is_thinned_without_hiding_its_worst(review_of, tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "MAX_SAMPLES", 50)
    monkeypatch.setattr(history, "EVEN_MOMENTS", 6)
    frames = [{}] * 1000
    frames[333] = {"miss_m": (0, 77)}
    frames[700:704] = coasting("frozen", 4)
    navmatch.write_report(tmp_path / "a.html", review_of(frames, with_frames=True))
    data = page_data(tmp_path / "a.html")
    assert (len(data["samples"]["time_s"]), max(data["samples"]["error_m"])) == (50, 77)
    assert [sum(counts) for counts in data["samples"]["counts"]] == [996, 4, 0]
    assert [moment["index"] for moment in data["moments"]] == [0, 256, 512, 701, 768]


def test_memory_does_not_grow_with_the_flight(review_of, monkeypatch):
    monkeypatch.setattr(history, "EVEN_MOMENTS", 6)
    monkeypatch.setattr(history, "STRETCH_MOMENTS", 3)
    held = []

    def frames():
        for index in range(900):
            if index in (299, 899):
                gc.collect()
                held.append(tracemalloc.get_traced_memory()[0])
            yield {} if index % 5 == 0 else coasting("frozen")[0]

    tracemalloc.start()
    try:
        review_of(frames(), with_frames=True)
    finally:
        tracemalloc.stop()
    assert held[1] - held[0] < 20_000  # the 600 rows alone would take 57,000 bytes


def test_a_receiver_that_disagrees_is_reported(review_of, tmp_path):
    spoofed = [{"gnss": "rejected", "gnss_miss_m": miss_m} for miss_m in (30, 45.5)]
    navmatch.write_report(tmp_path / "a.html", review_of([{"gnss": "used"}] * 3 + spoofed, use_gps=True))
    assert "disagreed</a> for 2.0&nbsp;s, by up to 45.5&nbsp;m" in (tmp_path / "a.html").read_text("utf-8")


@pytest.fixture
def page(run, world, recording):
    """The report of a real replay, whose files have names that would be markup."""
    name = "<img src=x onerror=alert(1)>{{ 7 * 7 }}"
    Path("frames/005.png").write_text("corrupt")
    Path("frames").rename(name)
    Path("log.csv").rename(f"{name}.csv")
    options = "--telemetry", f"{name}.csv", "--camera", "camera.json", "--gps-until", 0.5, "--threads", 1
    assert run("track", name, world.path, *options, "--report", "report.html").status == 0
    return Path("report.html").absolute()


def test_the_page_needs_nothing_else_and_keeps_names_as_text(page):
    text = page.read_text("utf-8")
    assert "<h1>&lt;img src=x onerror=alert(1)&gt;{{ 7 * 7 }}</h1>" in text
    assert "<img src=x" not in text
    assert not re.search(r"https?:|@import|url\(", text)
    assert str(page.parent) not in text
    assert "No picture" in text


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_draws_itself_in_a_browser(page, tmp_path):
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = ["chromium", *flags, "--enable-logging=stderr", "--dump-dom", page.as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "CONSOLE" not in done.stderr
    for drawn in (
        '<ellipse class="chosen"',
        'class="fixed" d="M',
        'class="line error" d="M',
        " s: fixed</h2>",
        'src="data:image/jpeg',
    ):
        assert drawn in done.stdout
