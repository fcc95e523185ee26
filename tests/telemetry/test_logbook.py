"""A track on disk, in each format, and on a disk that fails."""

import csv
import errno
import io
import json
from xml.etree import ElementTree

import pytest

from navmatch import OutputError
from navmatch.flight import logbook
from navmatch.flight.logbook import Logbook
from navmatch.tracking.points import TrackPoint
from tests.telemetry.logfiles import UNIX_S

STATES = ["lost", "fixed", "fixed", "coasting", "lost", "fixed"]


def point(index):
    if STATES[index] == "lost":
        return TrackPoint(time_s=UNIX_S + index, state="lost")
    motion = {"velocity_en_m_s": (3.0, -4.0), "cov_en_m2": ((9.0, 1.5), (1.5, 16.0))}
    return TrackPoint(time_s=UNIX_S + index, state=STATES[index], lat=47 + index / 1000, lon=-8.5, **motion)


def write(path, utc_offset_s=None):
    book = Logbook(str(path))
    book.utc_offset_s = utc_offset_s
    for index in range(len(STATES)):
        book.give(point(index), 0)
    book.close()
    book.close()
    assert [each.name for each in path.parent.iterdir()] == [path.name]
    return path


def test_a_csv_has_one_number_in_a_cell(tmp_path):
    text = write(tmp_path / "a.csv").read_text()
    lost, fixed, *_ = csv.DictReader(text.splitlines())
    names = "velocity_east_m_s", "velocity_north_m_s", "cov_east_m2", "cov_north_m2", "cov_east_north_m2"
    assert [float(fixed[name]) for name in names] == [3, -4, 9, 16, 1.5]
    assert [lost[name] for name in names] == [""] * 5
    assert "[" not in text


def test_a_kml_has_a_line_for_each_stretch(tmp_path):
    marks = ElementTree.parse(write(tmp_path / "a.kml", 0)).findall(".//{*}Placemark")
    assert [(mark.findtext("{*}name"), mark.findtext(".//{*}coordinates")) for mark in marks] == [
        ("fixed", "-8.50000000,47.00100000 -8.50000000,47.00200000"),
        ("coasting", "-8.50000000,47.00200000 -8.50000000,47.00300000"),
        ("fixed", "-8.50000000,47.00500000"),
    ]
    assert marks[0].findtext(".//{*}end") == "2026-05-01T10:00:02.000Z"


@pytest.mark.parametrize(("utc_offset_s", "date"), [(None, None), (-7200.25, "2026-05-01T08:00:00.750Z")])
def test_a_gpx_has_dates_only_where_utc_is_known(tmp_path, utc_offset_s, date):
    segments = ElementTree.parse(write(tmp_path / "a.gpx", utc_offset_s)).findall(".//{*}trkseg")
    assert [len(segment) for segment in segments] == [3, 1]
    assert segments[0].findtext(".//{*}time") == date


@pytest.mark.parametrize("room", [0, 700])
def test_a_full_disk_is_reported_once_and_loses_nothing(tmp_path, monkeypatch, caplog, room):
    class Cramped(io.FileIO):
        def write(self, content):
            if self.tell() >= room:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(content[: room - self.tell()])

    monkeypatch.setattr(logbook, "FileIO", Cramped)
    lines = write(tmp_path / "a.jsonl").read_text().splitlines()
    assert [json.loads(line)["state"] for line in lines] == STATES
    assert len(caplog.messages) == 1
    assert "a.jsonl: cannot be written: no space left" in caplog.messages[0]


def test_an_output_that_cannot_be_written_leaves_the_lines(tmp_path):
    book = Logbook(tmp_path / "a.gpx")
    book.give(point(1), 0)
    (tmp_path / "a.gpx").mkdir()
    with pytest.raises(OutputError, match="cannot be written"):
        book.close()
    assert json.loads((tmp_path / "a.gpx.partial.jsonl").read_text())["state"] == "fixed"
    (tmp_path / "a.gpx").rmdir()
    with pytest.raises(OutputError, match="cut off"):
        Logbook(tmp_path / "a.gpx")
