"""Telemetry tables: their units, flight apps' columns, and the priors that they give."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from navmatch import InputError
from navmatch.io.telemetry import Series, read_telemetry

MAY_2026_S = 1_777_629_600  # 2026-05-01 10:00:00 UTC


@pytest.fixture
def read(tmp_path):
    def read_table(header, *rows, end="\n"):
        lines = [row if isinstance(row, str) else ",".join(map(str, row)) for row in rows]
        (tmp_path / "log.csv").write_text("\n".join([header, *lines]) + end, encoding="utf-8")
        return read_telemetry(tmp_path / "log.csv")

    return read_table


def eastward(count, metres_a_row):
    """Latitudes and longitudes on the equator's north side."""
    return [(0.5, 8 + index * metres_a_row / 111_320) for index in range(count)]


def test_values_are_interpolated_through_north_and_not_across_gaps(read):
    telemetry = read("Time (s);Yaw", "0;350", "1;10", "60;20")
    assert [telemetry.values_at(time_s) for time_s in (0.75, 30, 60.2, 61)] == [{"heading": 5}, {}, {"heading": 20}, {}]


@given(st.floats(-179, 179), st.floats(-170, 170), st.floats(0, 1))
def test_an_angle_takes_the_short_way_round(start_deg, turn_deg, share):
    series = Series(np.array([0.0, 1.0]), np.array([start_deg, start_deg + turn_deg]) % 360, circular=True)
    assert (series.at(share) - start_deg - share * turn_deg + 180) % 360 == pytest.approx(180)


def test_a_position_is_never_in_the_prior(read):
    telemetry = read("time,lat,lon,height,gnss_sigma", (0, 0, 0, 0, 9), (1, 47, 8, 50, 0.5), (2, 47.002, 8, 60, 0.5))
    assert (telemetry.gnss_at(0), telemetry.prior_at(0).height_m) == (None, None)
    gnss, prior = telemetry.gnss_at(1.5), telemetry.prior_at(1.5)
    assert (gnss.lat, gnss.lon, gnss.sigma_m) == pytest.approx((47.001, 8, 0.5))
    assert (prior.lat, prior.height_m) == (None, 55)
    np.testing.assert_allclose(telemetry.lon_lat_at(np.array([0, 2])), [[np.nan, np.nan], [8, 47.002]])


def test_a_gimbal_pitch_alone_is_used_and_its_roll_stays_unknown(read):
    prior = read("time,gimbal_pitch", (0, -50), (1, -50)).prior_at(0.5)
    assert (prior.gimballed, prior.heading_deg, prior.roll_deg) == (True, None, None)
    assert prior.pitch_deg == pytest.approx(40)


def test_a_gimbal_is_kept_apart_from_the_airframe(read):
    header = "time,heading,pitch,roll,gimbal_yaw,gimbal_pitch,gimbal_roll"
    telemetry = read(header, (0, 10, -20, 15, 100, -60, 0), (9, 10, -20, 15, "", "", ""))
    prior = telemetry.prior_at(0)
    assert (prior.heading_deg, prior.pitch_deg, prior.roll_deg) == pytest.approx((100, 30, 0), abs=1e-6)
    assert prior.airframe_heading_deg == 10
    assert (telemetry.prior_at(9).pitch_deg, telemetry.prior_at(9).roll_deg) == (None, None)


@pytest.mark.parametrize("time_s", [0.3, 0.5, 0.7])
def test_a_gimbal_that_flips_while_looking_down_keeps_its_heading(read, time_s):
    telemetry = read("time,gimbal_yaw,gimbal_pitch,gimbal_roll", (0, 30, -90, 0), (1, 209, -90, 180))
    assert telemetry.prior_at(time_s).heading_deg == pytest.approx(30, abs=1.01)
    assert telemetry.view_heading().at(time_s) == pytest.approx(30, abs=1)


def test_a_gimbal_pitch_of_zero_throughout_was_not_recorded(read):
    prior = read("time,gimbal_yaw,gimbal_pitch", (0, 30, 0), (1, 30, 0)).prior_at(0)
    assert (prior.pitch_deg, prior.heading_deg) == (None, pytest.approx(30))


def test_only_the_documented_columns_give_a_velocity_without_gnss(read):
    header = "time,lat,lon,gnss_velocity_east (kt),gnss_velocity_north (kt),velocity_east_km_h,velocity_north [mph]"
    telemetry = read(header, (0, 47, 8, 10, 0, 36, 10))
    assert telemetry.prior_at(0).velocity_en_m_s == pytest.approx((10, 4.4704))
    assert telemetry.gnss_at(0).velocity_en_m_s == pytest.approx((5.1444, 0), abs=1e-4)


def test_the_course_comes_from_the_positions(read):
    telemetry = read("time,lat,lon", *((index, *place) for index, place in enumerate(eastward(5, 10))))
    assert telemetry.course().at(2) == pytest.approx(90, abs=0.01)
    assert read("time,lat,lon", (0, 47, 8), (1, 47, 8), (2, 47, 8)).course() is None


@pytest.mark.parametrize(
    ("cell", "written", "column", "value"),
    [
        ("height(feet)", 100, "height", 30.48),
        ("Height [ft]", 100, "height", 30.48),
        ("Altitude (ft AGL)", 100, "height", 30.48),
        ("height_cm", 1500, "height", 15),
        ("rel_alt_mm", 1500, "above_takeoff", 1.5),
        ("Height above takeoff (m)", 12, "above_takeoff", 12),
        ("yaw_rad", 1.0, "heading", 57.29578),
        ("Roll (°)", 0.25, "roll", 0.25),
        ("GimbalPitch(radians)", -1.0, "gimbal_pitch", -57.29578),
        ("gsd_m", 0.25, "gsd", 0.25),
    ],
)
def test_units_come_from_the_header(read, cell, written, column, value):
    assert read(f"time,{cell}", (0, written)).values_at(0) == pytest.approx({column: value})


@pytest.mark.parametrize(
    ("cell", "first", "step", "first_s"),
    [
        ("time", 100, 0.25, 100),
        ("time(millisecond)", 1000, 250, 1),
        ("time_us", 0, 250_000, 0),
        ("Time [µs]", 0, 250_000, 0),
        ("TimeUS", 5_000_000, 250_000, 5),
        ("time", 0, 250, 0),
        ("timestamp", 61_000_000, 250_000, 61),
        ("timestamp", 1_500_000_000, 250_000, 1500),  # since boot, though it looks like a date in seconds
        ("timestamp", MAY_2026_S * 10**3, 250, MAY_2026_S),
        ("timestamp", MAY_2026_S * 10**6, 250_000, MAY_2026_S),
        ("timestamp", MAY_2026_S * 10**9, 250_000_000, MAY_2026_S),
    ],
)
def test_times_in_ticks(read, cell, first, step, first_s):
    telemetry = read(f"{cell},heading", *((first + index * step, 90) for index in range(5)))
    np.testing.assert_allclose(telemetry.times_s - first_s, np.arange(5) / 4, atol=1e-6)
    assert telemetry.utc_offset_s == (0 if first_s == MAY_2026_S else None)


@pytest.mark.parametrize(("metres_a_row", "step_s"), [(0.4, 0.02), (400, 20)])
def test_speed_settles_a_step_that_could_be_seconds_or_milliseconds(read, metres_a_row, step_s):
    rows = [(20 * index, *place) for index, place in enumerate(eastward(100, metres_a_row))]
    assert read("time,lat,lon", *rows).times_s[1] == pytest.approx(step_s)


def test_radians_are_converted_where_the_values_show_them(read):
    along_the_course = [(index, *place, 1.5708, 0.1234) for index, place in enumerate(eastward(5, 10))]
    prior = read("time,lat,lon,heading,roll", *along_the_course).prior_at(2)
    assert (prior.heading_deg, prior.roll_deg) == pytest.approx((90, 7.07), abs=0.01)
    assert read("time,yaw", (0, 3.05), (1, 3.13), (2, -3.07)).values_at(0)["heading"] == pytest.approx(174.75, abs=0.01)
    assert read("time,gimbal_pitch", (0, -math.pi / 2)).prior_at(0).pitch_deg == pytest.approx(0, abs=1e-6)


def test_small_degrees_stay_degrees(read):
    northward = [(index, 47 + index * 1e-4, 8, 1.5708) for index in range(5)]
    assert read("time,lat,lon,heading", *northward).prior_at(2).heading_deg == pytest.approx(1.5708)
    assert read("time,heading,roll", (0, 2.5, 0), (1, 3, 0.1)).prior_at(0).heading_deg == 2.5
    assert read("time,heading,roll", (0, 359.123, 0.123)).prior_at(0).roll_deg == 0.123


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["time,heading", "1,0", "0.5,0"], "line 3: time runs backwards"),
        (["time,heading", "0,90", "20,90", "40,90"], "time_s or time_ms"),
        (["time,heading", "0,90", "10000,90", "20000,90"], "time_ms or time_us"),
        (["time,heading,roll", "0,1.234,0.051", "1,1.251,0.062"], "heading_deg or heading_rad"),
        (["time,height (furlongs)", "0,1"], r"'height \(furlongs\)'.*m, ft"),
        (["time,height,above_takeoff_ft", "0,100,100"], "height_m or height_ft"),
        (["time,haeding", "0,1"], "'haeding'.*'heading'"),
        (["time,lat,lon", "0,474010796,85378056"], "line 2: lat must be between.*unit"),
        (["time,lat,heading", "0,47,90"], "no column 'lon'"),
        (["time,height,height", "0,1,2"], "twice"),
        (["time,heading", "0,90", ",91"], "line 3.*'time' is empty"),
        (["time,heading", "0,90", "1,north"], "line 3: heading is 'north'"),
        (["time,heading", "0,90,5"], "line 2: has more cells"),
        (["time;height", "0;1,500"], "1500 or 1.5"),
        (["time,heading", "01/02/2026 10:00:00,90"], "line 2.*a date like"),
        (["time,heading", "2026-05-01 10:00:00Z,90", "2026-05-01 10:00:01,90"], "line 3.*zone"),
        (["time,heading", *["1.78E+12,90"] * 9], "line 3: time stands still"),
        (["time,heading", *[f"2026-05-01 10:0{index // 9},90" for index in range(27)]], "line 3: time stands still"),
        (["frame,heading", "0,90"], "no column 'time'"),
        (["time,battery", "0,90"], "holds no heading"),
    ],
)
def test_what_is_unclear_is_named(read, lines, cause):
    with pytest.raises(InputError, match=f"log.csv.*{cause}"):
        read(*lines)


@pytest.mark.parametrize(
    ("cell", "written", "utc_offset_s"),
    [
        ("time", "2026-05-01T10:00:00.5Z", 0),
        ("time", "2026-05-01 12:00:00.50+02:00", 0),
        ("time", "2026-05-01T04:30:00.500-0530", 0),
        ("datetime(utc)", "2026/5/1 10:00:00.5", 0),
        ("time", "2026-05-01 10:00:00.5", None),
    ],
)
def test_a_date_is_utc_only_where_it_says_so(read, cell, written, utc_offset_s):
    telemetry = read(f"{cell},heading", (written, 90))
    assert (telemetry.times_s[0], telemetry.utc_offset_s) == (MAY_2026_S + 0.5, utc_offset_s)


def test_rows_stamped_to_the_second_are_spread_through_it(read):
    rows = [(f"2026-05-01 10:00:0{tenth // 10}", 90) for tenth in range(6, 34, 2)]
    np.testing.assert_allclose(read("time,heading", *rows).times_s - MAY_2026_S, np.arange(6, 34, 2) / 10, atol=1e-6)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (
            "time(millisecond),datetime(utc),latitude,longitude,height_above_takeoff(feet),height_above_ground_at_drone_location(feet),altitude_above_seaLevel(feet),height_sonar(feet),speed(mph),max_altitude(feet), xSpeed(mph), ySpeed(mph), compass_heading(degrees), pitch(degrees), roll(degrees),gimbal_heading(degrees),gimbal_pitch(degrees),altitude(feet),message",
            "2500,2026-05-01 10:00:02,47.5,8.5,100,Available with any HD 360 subscription,1500,0,20,1500,-10,-20,250,-12,3,250,-60,1500,",
        ),
        (
            "latitude,longitude,altitude(m),speed(mps),velocityX(mps),velocityY(mps),time(millisecond),datetime(utc),datetime(local),home_latitude,pitch(deg),roll(deg),yaw(deg),pitchRaw,gimbalPitchRaw,gimbalRollRaw,gimbalYawRaw,timestamp",
            "47.5,8.5,30.48,9,-4.4704,-8.9408,2500,2026-05-01 10:00:02.5,2026-05-01 12:00:02.5,47.4,-12,3,-110,-120,-600,0,0,1777629602500",
        ),
        (
            "sep=,\nCUSTOM.date [local],CUSTOM.updateTime [local],OSD.flyTime,OSD.flyTime [s],OSD.latitude,OSD.longitude,OSD.height [ft],OSD.heightMax [ft],OSD.xSpeed [MPH],OSD.ySpeed [MPH],OSD.pitch,OSD.roll,OSD.yaw,OSD.yaw [360],GIMBAL.mode,GIMBAL.pitch,GIMBAL.yaw,GIMBAL.yaw [360]",
            "5/1/2026,12:00:02.50 PM,0m 2.5s,2.5,47.5,8.5,100,120,-10,-20,-12,3,-110,250,Follow Yaw,-60,-110,250",
        ),
    ],
    ids=["Airdata", "Litchi", "DJI flight record"],
)
def test_flight_apps(read, header, row):
    telemetry = read(header, row)
    prior, gnss = telemetry.prior_at(2.5), telemetry.gnss_at(2.5)
    assert (gnss.lat, gnss.lon, prior.above_takeoff_m) == pytest.approx((47.5, 8.5, 30.48))
    assert (prior.heading_deg, prior.airframe_heading_deg, prior.pitch_deg) == pytest.approx((250, 250, 30))
    assert (prior.height_m, prior.velocity_en_m_s) == (None, None)
    assert gnss.velocity_en_m_s == pytest.approx((-8.9408, -4.4704))


def test_an_apps_date_column_ties_its_clock_to_utc(read):
    rows = [(200 * index, f"2026-05-01 10:00:0{(index + 3) // 5}", 90) for index in range(8)]
    telemetry = read("time(millisecond),datetime(utc),compass_heading(degrees)", *rows)
    assert telemetry.utc_offset_s - MAY_2026_S == pytest.approx(0.6, abs=1e-6)


def test_columns_whose_meaning_is_open_are_left_unread(read):
    telemetry = read("time,compass_heading,velocity_x_mps,velocity_y_mps,alt (m MSL)", (0, 90, 1, 2, 500))
    assert list(telemetry.columns) == ["heading"]
    assert "velocity_x_mps, velocity_y_mps, alt (m MSL)" in telemetry.warnings[0]


def test_sparse_rows_stay_in_seconds_where_dates_or_speed_show_it(read):
    assert np.diff(read("time,heading", (MAY_2026_S, 90), (MAY_2026_S + 120, 90)).times_s) == [120]
    rows = [(120 * index, *place) for index, place in enumerate(eastward(3, 2000))]
    assert read("time,lat,lon", *rows).times_s[1] == 120


def test_a_row_cut_short_is_left_out(read):
    telemetry = read("time,lat,lon,height", "0,47.51,8.5,100", "1,47.52,8.5,100", "2,47.53,8", end="")
    assert telemetry.times_s.tolist() == [0, 1]
    assert "line 4" in telemetry.warnings[0]


def test_absent_values_as_programs_write_them(read):
    telemetry = read("time;height;heading", "0;NaN;10,5", "1;n/a;-", "2;30,5;")
    assert list(telemetry.samples()) == [
        {"time": 0, "height": None, "heading": 10.5},
        {"time": 1, "height": None, "heading": None},
        {"time": 2, "height": 30.5, "heading": None},
    ]


def test_units_in_a_second_row(read):
    telemetry = read("time,height,heading,mode", "ms,[ft],deg,-", "0,100,1.25,a", "5,100,1.25,a")
    assert telemetry.values_at(0.005) == pytest.approx({"height": 30.48, "heading": 1.25})
    assert telemetry.times_s[1] == 0.005


def test_what_a_spreadsheet_makes_of_dates_and_thousands(read):
    telemetry = read("datetime;height", "46143,416666667;1.200,25", "46143,416678241;1 200,5")
    assert (telemetry.times_s - MAY_2026_S).tolist() == [0, 1]
    assert (telemetry.columns["height"].values.tolist(), telemetry.utc_offset_s) == ([1200.25, 1200.5], None)
