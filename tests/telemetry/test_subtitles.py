"""The dialects of DJI's subtitles."""

import pytest

from navmatch import InputError
from navmatch.io.telemetry import read_telemetry

PLACE = {"lat": 47.5123, "lon": -8.2512}
BRACKETS = '<font size="28">FrameCnt: 1\n[fnum: 2.8] [latitude: 47.512300] [longitude: -8.251200] {} </font>'
DIALECTS = {
    "Mavic 3": (
        BRACKETS.format("[focal_len: 24.00] [rel_alt: 100.5 abs_alt: 500.25]"),
        {"above_takeoff": 100.5, "altitude": 500.25, "focal_35mm": 24},
    ),
    "Matrice 30": (
        BRACKETS.format("[focal_len: 161.00] [dzoom_ratio: 2.00], [gb_yaw: -30.5 gb_pitch: -60.0 gb_roll: 0.0]"),
        {"focal_35mm": 161, "zoom": 2, "gimbal_yaw": -30.5, "gimbal_pitch": -60, "gimbal_roll": 0},
    ),
    "Mavic 2 Enterprise": (
        "[focal_len : 240] [dzoom_ratio: 15000, delta:0],[latitude : 47.512300] [longtitude : -8.251200]"
        " [altitude: 143.5] [Drone: Yaw:90.4, Pitch:10.8, Roll:-1.6]",
        {"focal_35mm": 24, "zoom": 1.5, "altitude": 143.5, "heading": 90.4},
    ),
    "Mavic Pro": (
        "HOME(-8.2500,47.5100) 2017.08.05 14:11:51\nGPS(-8.2512,47.5123,16) BAROMETER:31.9\nISO:100 Shutter:60",
        {"above_takeoff": 31.9},
    ),
    "Phantom 3": ("HOME(-8.25,47.51) 2017.8.5 14:11:51\nGPS(-8.2512,47.5123,16) Hb:1.9 Hs:2.5", {"above_takeoff": 1.9}),
    "Matrice 300": ("2022.06.21 16:06:17\nGPS(47.5123,-8.2512,0.0M) BAROMETER:80.1M", {"above_takeoff": 80.1}),
    "Mini 2": (
        "F/2.8, SS 30.15, ISO 260, DZOOM 2.000, GPS (-8.2512, 47.5123, 17), D 221.21m, H 200.70m, H.S n/a, V.S n/a",
        {"above_takeoff": 200.7, "zoom": 2},
    ),
    "in feet": ("GPS (-8.2512, 47.5123, 17), D 221.21ft, H 100.00ft, H.S 0.00ft/s", {"above_takeoff": 30.48}),
    "Phantom 4 RTK": (
        "F/5.6, RTK (-8.251200, 47.512300, 15), HOME (-8.25, 47.51, -57.98m), D 698.70m, H 85.80m, H.S 0.00m/s,"
        " F.PRY (2.7°, -7.0°, 110.1°), G.PRY (-54.4°, 0.0°, 120.4°)",
        {"above_takeoff": 85.8, "pitch": 2.7, "roll": -7, "heading": 110.1}
        | {"gimbal_pitch": -54.4, "gimbal_roll": 0, "gimbal_yaw": 120.4},
    ),
}


def subtitles(*bodies):
    return "".join(
        f"{index + 1}\n00:00:{index:02},000 --> 00:00:{index + 1:02},000\n{body}\n\n"
        for index, body in enumerate(bodies)
    )


@pytest.fixture
def read(tmp_path):
    def read_content(content, near=None):
        (tmp_path / "a.SRT").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_telemetry(tmp_path / "a.SRT", near)

    return read_content


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("body", "expected"), DIALECTS.values(), ids=DIALECTS)
def test_every_dialect(read, body, expected, newline):
    telemetry = read("\ufeff" + subtitles(body, body).replace("\n", newline))
    values = telemetry.values_at(0.5)
    values.pop("gnss_sigma")
    assert values == pytest.approx(PLACE | expected)
    assert (telemetry.shares_video_clock, telemetry.utc_offset_s, telemetry.warnings) == (True, None, ())


def test_a_rounded_position_is_less_sure(read):
    sigmas_m = [read(subtitles(DIALECTS[name][0])).gnss_at(0).sigma_m for name in ("Mavic 3", "Mavic Pro")]
    assert sigmas_m == [2, 3.8]


@pytest.mark.parametrize(
    ("body", "near", "expected"),
    [
        ("GPS(149.0251,-20.2533,16)", None, (-20.2533, 149.0251)),
        ("GPS(-20.2533,149.0251,16)", None, (-20.2533, 149.0251)),
        ("GPS(32.1026,35.2097,16)", (32.1, 35.2), (32.1026, 35.2097)),
        ("GPS(32.1026,35.2097,16)", (35.2, 32.1), (35.2097, 32.1026)),
        ("GPS (32.1026, 35.2097, 16), D 1.00m,", (32.1, 35.2), (32.1026, 35.2097)),  # the map outweighs the dialect
        ("GPS(32.1026,35.2097,16)", None, None),
        ("GPS(32.1026,35.2097,16)", (10, 10), None),
        ("GPS(45.0100,45.0200,16)", (45.01, 45.02), None),
    ],
)
def test_which_is_the_latitude(read, body, near, expected):
    telemetry = read(subtitles(body + " H 50.00m BAROMETER:50"), near)
    gnss = telemetry.gnss_at(0)
    assert (gnss and (gnss.lat, gnss.lon)) == (expected and pytest.approx(expected))
    assert any("--near" in warning for warning in telemetry.warnings) == (expected is None)


@pytest.mark.parametrize("zoomed_mm", ["24.00", "48.00"])
def test_zoom_counts_once(read, zoomed_mm):
    lenses = "[focal_len: 24.00] [dzoom_ratio: 1.00]", f"[focal_len: {zoomed_mm}] [dzoom_ratio: 2.00]"
    telemetry = read(subtitles(*lenses))
    assert [telemetry.focal_35mm_at(0), telemetry.focal_35mm_at(1), telemetry.zoom_at(1)] == [24, 48, 2]


def test_a_file_cut_anywhere_gives_no_wrong_value(read):
    body, expected = DIALECTS["Phantom 4 RTK"]
    content = subtitles(body, body).encode()
    for size in range(len(content) // 2, len(content), 3):
        last = list(read(content[:size]).samples())[-1]
        assert all(last[name] in (None, value) for name, value in (PLACE | expected).items())


def test_a_damaged_stamp_costs_only_its_own_subtitle(read):
    content = subtitles(*(f"[rel_alt: {height}.0]" for height in range(10, 16)))
    damaged = content.replace("00:00:01,000 -->", "\0\xff\0").replace("00:00:03,000 -->", "70:00:03,000 -->")
    assert [tuple(sample.values()) for sample in read(damaged).samples()] == [(0, 10), (2, 12), (4, 14), (5, 15)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Hello", "not a subtitle file"),
        (subtitles("Hello"), "holds no heading"),
        (subtitles(*["[rel_alt: 1.0]"] * 9) * 2, "several videos"),
    ],
    ids=["text", "speech", "joined"],
)
def test_other_files_are_refused(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)
