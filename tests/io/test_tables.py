import csv
import json
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from navmatch import InputError
from navmatch.io.pairs import pairs_in
from navmatch.io.records import write_records
from navmatch.io.tables import read_table


def rows_of(path, text):
    path.write_bytes(text.encode())
    return [
        (row.text("id"), row.number("gsd"), row.number("heading"))
        for row in read_table(path, ["id"], ["gsd", "heading"])
    ]


@pytest.mark.parametrize(
    "text",
    [
        "id,gsd,heading\n007,0.25,-80\n",
        "\ufeffID ; Gsd ;Heading\r\n007;0,25;\N{MINUS SIGN}80\r\n;;\r\n",
        "Flight 3, morning\n\nheading\tid\tnotes\tgsd\r-80\t007\tfine\t2.5E-1",
        'sep=,\n"id", "gsd", "heading",\n\n"007", "0,25", "-80",\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert rows_of(tmp_path / "t.csv", text) == [("007", 0.25, -80)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,gsd,haeding\na,1,2", "'haeding'.*'heading'"),
        ("id,gds\na,1", "'gds'.*'gsd'"),
        ("name,gsd\na,1", "no column 'id'"),
        ("id,gsd,gsd\na,1,2", "twice"),
        ("id;gsd\na;1,500", "line 2.*1500 or 1.5"),
        ("id;gsd;heading\na;1.500;2,5", "1500 or 1.5"),
        ("id,gsd\na,0,25", "more cells"),
        ("id,gsd\na,nan", "not a number"),
        ("id,gsd\n", "no rows"),
    ],
)
def test_what_is_unclear_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        rows_of(tmp_path / "t.csv", text)


@given(st.floats(1e-3, 1e5), st.sampled_from([";", "\t"]), st.sampled_from([".", ","]))
def test_numbers_come_back(tmp_path_factory, value, separator, mark):
    text = f"id{separator}gsd{separator}heading\na{separator}{value:.3f}{separator}1.5".replace(".", mark)
    assert rows_of(tmp_path_factory.getbasetemp() / "t.csv", text) == [("a", round(value, 3), 1.5)]


def test_users_text_stays_text(tmp_path):
    records = [{"id": "=1+1", "time_s": 1.7e9, "lat": -33.5, "lon": 18.0}, {"id": "a,b", "time_s": 1.8e9, "lat": None}]
    for suffix in ("csv", "geojson", "gpx"):
        write_records(tmp_path / f"out.{suffix}", records)
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [(row["id"], row["lat"]) for row in rows] == [("'=1+1", "-33.5"), ("a,b", "")]
    first, second = json.loads((tmp_path / "out.geojson").read_text())["features"]
    assert (first["geometry"]["coordinates"], second["geometry"]) == ([18, -33.5], None)
    assert [point.get("lat") for point in ElementTree.parse(tmp_path / "out.gpx").findall(".//{*}trkpt")] == [
        "-33.50000000"
    ]


def test_folders_pair_by_name_or_number_and_never_by_order(tmp_path):
    for name in ("a/VIS2.png", "a/VIS10.png", "b/IR10.tif", "b/IR2.tif", "c/IR2.png", "c/IR11.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [(a.stem, b.stem) for a, b in pairs_in(tmp_path / "a", tmp_path / "b")] == [
        ("VIS2", "IR2"),
        ("VIS10", "IR10"),
    ]
    with pytest.raises(InputError, match=r"VIS10\.png: has no partner"):
        pairs_in(tmp_path / "a", tmp_path / "c")
