from pathlib import Path

import numpy as np
import pytest
from hypothesis import given as given_values
from hypothesis import strategies as st

import navmatch
from navmatch.flight.turns import Turn, match_turns, picture_turns


def wandering(seed):
    """A heading against time, for ten minutes: straight legs between turns of every size."""
    rng = np.random.default_rng(seed)
    times_s = np.cumsum(rng.uniform(2, 8, 120))
    headings_deg = np.cumsum(rng.uniform(-80, 80, 120) * (np.arange(120) % 2))
    return lambda at_s: np.interp(at_s, times_s, headings_deg) % 360


def seen(headings_at, offset_s, gain=1.0, noise_deg=0.3):
    times_s = np.arange(0, 60, 0.5)
    changes_deg = (np.diff(headings_at(times_s + offset_s)) + 180) % 360 - 180
    changes_deg = gain * changes_deg + np.random.default_rng(0).normal(0, noise_deg, len(changes_deg))
    return [Turn(*values) for values in zip(times_s, times_s[1:], changes_deg, strict=False)]


@given_values(st.integers(0, 1000), st.floats(10, 400), st.floats(0.5, 1))
def test_an_offset_is_found_from_turns(seed, offset_s, gain):
    found = match_turns(seen(wandering(seed), offset_s, gain), wandering(seed), (0, 450))
    assert found.offset_s == pytest.approx(offset_s, abs=0.1)


@given_values(st.integers(0, 1000))
def test_another_flights_log_gives_no_offset(seed):
    assert match_turns(seen(wandering(seed + 1), 100), wandering(seed), (0, 450)) is None


@pytest.mark.parametrize(
    "headings_at",
    [lambda at_s: 0 * at_s + 90, lambda at_s: 6 * at_s % 360, lambda at_s: 90 + 90 * np.tanh(5 * np.sin(at_s / 5))],
    ids=["straight", "orbit", "survey"],
)
def test_turns_that_repeat_or_are_absent_give_no_offset(headings_at):
    assert match_turns(seen(headings_at, 100), headings_at, (0, 450)) is None


@pytest.mark.parametrize(("pitch_deg", "gain"), [(0, 1), (30, 0.87)])
def test_the_picture_turns_with_the_aircraft(record, pitch_deg, gain):
    flight = record(poses=[(380, 320, heading_deg) for heading_deg in (0, 20, 10)], pitch_deg=pitch_deg)
    turns = picture_turns((float(index), flight.visible(index)) for index in range(3))
    assert [turn.angle_deg for turn in turns] == pytest.approx([20 * gain, -10 * gain], abs=2.5)


@pytest.fixture
def turning(record):
    """A video of 20 s at 2 frames a second, which began when the log's clock read 1234.3 s."""
    headings_at = wandering(3)
    record(poses=[(380, 320, headings_at(234.3 + index / 2)) for index in range(40)]).write_video(fps=2)
    rows = (f"{1000 + time_s:.1f},{headings_at(time_s):.2f}\n" for time_s in np.arange(200, 290, 0.2))
    Path("log.csv").write_text("time,heading\n" + "".join(rows))
    return headings_at


def test_track_finds_the_offset_and_says_so(run, world, turning, given):
    outcome = run("track", "flight.avi", world.path, "--telemetry", "log.csv")
    assert float(outcome.err.partition("its clock is ")[2].split()[0]) == pytest.approx(1234.3, abs=0.15)
    assert given[20]["prior"].heading_deg % 360 == pytest.approx(turning(244.3), abs=4)


def test_the_option_overrules_the_turns(run, world, turning, given):
    outcome = run("track", "flight.avi", world.path, "--telemetry", "log.csv", "--clock-offset", 1210)
    assert "its clock" not in outcome.err
    assert given[20]["prior"].heading_deg % 360 == pytest.approx(turning(220), abs=0.1)


def test_without_a_clear_turn_nothing_is_guessed(run, world, record, given):
    record().write_video()
    for name, start_s in (("own.csv", 500), ("shared.csv", -20)):
        Path(name).write_text("time,heading\n" + "".join(f"{start_s + step},88\n" for step in range(60)))
    run("track", "flight.avi", world.path, "--telemetry", "own.csv").refused("own.csv", "give --clock-offset")
    assert "their times are trusted" in run("track", "flight.avi", world.path, "--telemetry", "shared.csv").err


def test_a_truth_on_a_clock_of_its_own_is_tied_to_the_frames(world, reference, turning, given):
    rows = (f"{1000 + t:.1f},{turning(t):.2f},{54 + t / 1e4},6\n" for t in np.arange(200, 290, 0.2))
    Path("truth.csv").write_text("time,heading,lat,lon\n" + "".join(rows))
    with navmatch.Session(navmatch.Locator(reference), "flight.avi") as session:
        review = navmatch.Review(session, navmatch.read_telemetry("truth.csv"), with_frames=False)
        list(session)
    assert (review.true_lon_lat(review.history.rows())[0, 1] - 54) * 1e4 == pytest.approx(234.3, abs=0.15)
