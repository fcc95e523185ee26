"""Nothing fails in silence: the warnings in flight, the summary, and the check before it."""

import pytest

from navmatch.autopilot.preflight import preflight


def test_a_disagreement_with_gnss_is_told_to_the_pilot_until_it_ends(bench, caplog):
    def known(time_s):
        return {"gnss": "rejected", "gnss_miss_m": 27.4} if 3 < time_s < 15 else {"gnss": "used"}

    flight = bench("ardupilot", gnss=lambda t: True).connect().fly(17, known)
    assert flight.texts() == ["GNSS and camera disagree by 27 m"] * 2 + ["GNSS and camera agree again"]
    assert flight.mock.all("STATUSTEXT")[0].severity == 2 and caplog.text.count("disagree") == 1


@pytest.mark.parametrize(("setup", "stream"), [("px4", "ATTITUDE"), ("ardupilot", "EKF_STATUS_REPORT")])
def test_a_stream_that_never_came_is_named(bench, caplog, setup, stream):
    flight = bench(setup, mute=[stream]).connect().fly(8)
    assert f"{stream} never came" in caplog.text and flight.texts() == [f"no {stream}"]


def test_a_link_that_falls_silent_is_named(bench, caplog):
    flight = bench("px4").connect().fly(3)
    flight.mock.mute = {"HEARTBEAT", "TIMESYNC", "ATTITUDE", "ALTITUDE", "GPS_RAW_INT", "ESTIMATOR_STATUS"}
    flight.mock.mute |= {"GPS_GLOBAL_ORIGIN", "GLOBAL_POSITION_INT"}
    assert flight.fly(12).texts() == ["autopilot not heard"]


def test_a_stall_of_the_feed_and_late_frames_are_reported(bench):
    flight = bench("px4 vision").connect().fly(5)
    for _ in range(50):
        flight.link._codec.parse_buffer(flight.wire.read(0.01))
    flight.fly(8, frame_s=None)
    assert flight.texts() == ["positions come too seldom", "frames are late"]
    assert "longest gap 500 ms" in flight.feeder.summary().text


def test_a_track_that_never_had_a_position_is_a_failure(bench):
    flight = bench("ardupilot").connect().fly(3, lambda t: {"state": "lost"})
    assert "no position was sent" in flight.feeder.summary().failure


def test_a_setting_that_keeps_the_feed_from_use_is_a_failure_even_with_gnss(bench, caplog):
    flight = bench("ardupilot", gnss=lambda t: True, parameters={"GPS2_TYPE": 0}).connect().fly(3)
    assert "Set GPS2_TYPE to 14" in caplog.text and "Set GPS2_TYPE to 14" in flight.feeder.summary().failure


def test_standing_by_for_a_healthy_receiver_is_no_failure(bench):
    summary = bench("ardupilot", gnss=lambda t: True).connect().fly(13).feeder.summary()
    assert summary.failure is None and "never without a receiver" in summary.text


@pytest.mark.parametrize("setup", ["ardupilot", "ardupilot alone", "ardupilot vision", "px4", "px4 vision"])
def test_preflight_passes_a_good_setup_and_changes_nothing(bench, setup):
    flight = bench(setup, passive=True)
    assert preflight(flight.link, "auto").is_ready
    names = {message.get_type() for _, message in flight.mock.received}
    assert names == {"HEARTBEAT", "TIMESYNC", "PARAM_REQUEST_READ", "COMMAND_LONG"}
    assert {command.command for command in flight.mock.all("COMMAND_LONG")} == {512}


@pytest.mark.parametrize(
    ("setup", "options", "advice"),
    [
        ("ardupilot", {"parameters": {"GPS2_TYPE": 0}}, "Set GPS2_TYPE to 14"),
        ("ardupilot", {"parameters": {"GPS_AUTO_SWITCH": 0}}, "Set GPS_AUTO_SWITCH to 1"),
        ("ardupilot vision", {"parameters": {"VISO_TYPE": 0}}, "Set VISO_TYPE to 1"),
        ("px4", {"parameters": {"EKF2_AGP0_ID": 0}}, "Set EKF2_AGP0_ID to 1"),
        ("px4", {"parameters": {"EKF2_AGP0_CTRL": 0}}, "Set EKF2_AGP0_CTRL to 1"),
        ("px4 vision", {"parameters": {"EKF2_EV_CTRL": 0}}, "Set EKF2_EV_CTRL to 5"),
        ("px4 vision", {"parameters": {"EKF2_EV_DELAY": 175.0}}, "Set EKF2_EV_DELAY to 0"),
        ("px4", {"kind": "ardupilot"}, "ignores the output"),
        ("px4", {"mute": ["ATTITUDE"]}, "ATTITUDE did not come"),
        ("px4", {"mute": ["PARAM_VALUE"]}, "No parameter could be read"),
        ("px4", {"delay_s": 0.15}, "too slow"),
    ],
)
def test_preflight_says_what_to_change(bench, setup, options, advice):
    result = preflight(bench(setup, passive=True, **options).link, options.get("kind", "auto"))
    (needed,) = [finding.text for finding in result.findings if finding.severity != "note"]
    assert advice in needed and not result.is_ready
