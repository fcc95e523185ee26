"""The mock's gates can fail: each catches a feed that breaks its rule."""

import pytest

from navmatch.autopilot import ardupilot, feeder, px4
from navmatch.simulation.gates import Gate


def altered(monkeypatch, output, **fields):
    encode = output.encode

    def encode_wrongly(self, report):
        first, *others = encode(self, report)
        for name, value in fields.items():
            setattr(first, name, value)
        return [first, *others]

    monkeypatch.setattr(output, "encode", encode_wrongly)


@pytest.mark.parametrize(
    ("setup", "output", "fields", "gate"),
    [
        ("ardupilot", ardupilot.SecondReceiver, {"gps_id": 0}, Gate.RECEIVER_ID),
        ("ardupilot", ardupilot.SecondReceiver, {"satellites_visible": 20}, Gate.DISPLACEMENT),
        ("ardupilot", ardupilot.SecondReceiver, {"ignore_flags": 149}, Gate.ALTITUDE),
        ("ardupilot alone", ardupilot.SecondReceiver, {"speed_accuracy": 2.3}, Gate.ACCURACY),
        ("px4", px4.GlobalPositionSensor, {"processing_time": 250_000}, Gate.DELAY),
        ("px4", px4.GlobalPositionSensor, {"eph": 2.0}, Gate.DISPLACEMENT),
    ],
)
def test_a_wrong_field_is_caught(bench, monkeypatch, setup, output, fields, gate):
    altered(monkeypatch, output, **fields)
    assert list(bench(setup, gnss=lambda t: True).connect().fly(12).rules.breaches) == [gate]


@pytest.mark.parametrize(
    ("setup", "gate"),
    [("ardupilot", Gate.RECEIVER_RATE), ("ardupilot vision", Gate.VISION_RATE), ("px4 vision", Gate.VISION_RATE)],
)
def test_a_slow_feed_is_caught(bench, monkeypatch, setup, gate):
    monkeypatch.setattr(feeder, "PERIOD_S", 0.338)
    assert gate in bench(setup).connect().fly(7).rules.breaches


def test_an_inflated_error_never_makes_a_valid_position(bench):
    flight = bench("px4", parameters={"EKF2_EV_CTRL": 0}).connect().fly(12, lambda t: {"sigma_m": 21.0})
    assert list(flight.rules.breaches) == [Gate.VALIDITY]


def test_a_feed_that_stops_is_caught(bench):
    flight = bench("px4").connect().fly(12, lambda t: {"state": "lost"} if t > 4 else {})
    assert list(flight.rules.breaches) == [Gate.CONTINUITY]


def test_a_local_position_with_no_origin_is_caught(bench):
    flight = bench("px4 vision").connect().fly(5)
    flight.rules.origin = None
    assert Gate.ORIGIN in flight.fly(5.3).rules.breaches
