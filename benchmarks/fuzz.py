"""Fuzz one of the readers with atheris (`pip install atheris`). Anything but a NavmatchError is a finding.

python benchmarks/fuzz.py READER [SECONDS]

where READER is one of the names in `READERS`.
"""

import json
import logging
import random
import re
import shutil
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import atheris
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.telemetry import logfiles

with atheris.instrument_imports(include=["navmatch"]):
    import navmatch
    from navmatch.flight.sources import open_frames
    from navmatch.io.label_formats import coco_entries, yolo_entry
    from navmatch.io.records import to_json
    from navmatch.io.telemetry import read_telemetry
    from navmatch.io.text import read_json
    from navmatch.jobs.cases import read_cases
    from navmatch.maps.region import read_region

LIBRARY = Path(__file__).parents[1] / "tests/maps/library-format-1"
CAMERA = {"image_width": 640, "image_height": 480, "K": [500, 0, 320, 0, 500, 240, 0, 0, 1], "D": [0.1, 0, 0, 0, 0]}
COCO = {
    "images": [{"id": 1, "file_name": "a.png", "width": 100, "height": 50}],
    "categories": [{"id": 3, "name": "car"}],
    "annotations": [{"id": 4, "image_id": 1, "category_id": 3, "bbox": [10, 10, 40, 30], "iscrowd": 0}],
}
RIG = {"navmatch_alignment": 1, "visible_from_infrared": [[1, 0, 2], [0, 1, 3], [0, 0, 1]]}


def use_telemetry(path):
    telemetry = read_telemetry(path, (47, 8))
    for time_s in (telemetry.times_s[0], telemetry.times_s.mean(), telemetry.times_s[-1]):
        telemetry.prior_at(time_s), telemetry.gnss_at(time_s), telemetry.focal_35mm_at(time_s)
    return telemetry.course(), telemetry.view_heading(), [to_json(sample) for sample in telemetry.samples()]


def write_mcap(path):
    next(logfiles.write_bag(path.with_name("mcap"), 0.6).glob("*.mcap")).replace(path)


def write_images(path):
    with logfiles.BagWriter(path) as bag:
        image = bag.make("sensor_msgs/Image", bag.header(10**15), 4, 4, "bgr8", 0, 12, np.zeros(48, np.uint8))
        bag.add("/camera", 10**15, image)


# The file's name, its reader, and good files to start from: each one's text, or what writes it.
READERS = {
    "calibration": (
        "camera.yaml",
        lambda path: navmatch.read_camera(path).resized((320, 240)).focal_px,
        json.dumps(CAMERA),
        "%YAML:1.0\nimage_width: 640\nimage_height: 480\ndistortion_model: equidistant\nmount_deg: [0, 20, 0]\n"
        "camera_matrix: !!opencv-matrix\n  rows: 3\n  cols: 3\n  data: [500, 0, 320, 0, 500, 240, 0, 0, 1]\n"
        "distortion_coefficients: {rows: 1, cols: 4, data: [0.1, 0, 0, 0]}\n",
        "<opencv_storage><image_width>640</image_width><image_height>480</image_height><D><data>0 0 0 0 0</data></D>"
        "<K><data>500 0 320 0 500 240 0 0 1</data></K></opencv_storage>",
    ),
    "table": (
        "cases.csv",
        lambda path: read_cases(path, {"no_tags": False, "use_gps": False}),
        'Flight 7\nid;live;map;gsd;heading;near_lat\na;"x y.png";m\\r.tif;0,39;1,500;47,4\n',
    ),
    "telemetry": (
        "log.csv",
        use_telemetry,
        "time,heading,lat,lon,gimbal_yaw,gimbal_pitch\n0,350,47,8,30,-90\n1,10,47.1,8.1,31,-80\n",
        "time\theight\n2026-05-01T10:00:00+02:00\t120\n",
        "time(millisecond);latitude;longitude;height_above_takeoff(feet);yaw_rad\n0;47,1;8,2;1.300,5;1,5\n",
        "timestamp,lat,lon,yaw,roll\n0,47,8,1.57,0.11\n250000,47,8.001,1.58,0.12\n500000,47,8.002,1.56,0.1\n",
    ),
    "subtitles": (
        "log.srt",
        use_telemetry,
        "1\n00:00:00,000 --> 00:00:01,000\n[latitude: 47] [longitude: 8] [rel_alt: 90.2] [gb_yaw: 3 gb_pitch: -90]\n",
        "1\n00:00:00,000 --> 00:00:01,000\nGPS (8.1, 47.1, 15), D 6.7m, H 85.8m, G.PRY (-24.4, 0.0, 110.4)\n",
        lambda path: path.write_text(logfiles.write_subtitles(path, 1).read_text()[:1000]),
    ),
    "dataflash": ("log.bin", use_telemetry, lambda path: logfiles.write_dataflash(path, 0.8, extras=True)),
    "tlog": ("log.tlog", use_telemetry, lambda path: logfiles.write_tlog(path, 0.8, extras=True)),
    "ulog": ("log.ulg", use_telemetry, lambda path: logfiles.write_ulog(path, 0.8, extras=True)),
    "bag": ("log.bag", use_telemetry, lambda path: logfiles.write_bag(path, 0.6)),
    "mcap": ("log.mcap", use_telemetry, write_mcap),
    "bag-images": ("images.bag", lambda path: list(open_frames(str(path))), write_images),
    "yolo": ("a.txt", lambda path: yolo_entry(path, 2), "1 0.3 0.5 0.4 0.6\n0 .5 .5 1e-1 1\n"),
    "coco": ("boxes.json", lambda path: coco_entries(path, read_json(path)), json.dumps(COCO)),
    "manifest": (
        "library.json",
        lambda path: navmatch.open_map(path.parent).close(),
        (LIBRARY / "library.json").read_text(),
    ),
    "alignment": (
        "rig.json",
        navmatch.read_alignment,
        json.dumps(RIG | {"visible_size": [640, 480], "infrared_size": [320, 240]}),
    ),
    "area": (
        "area.geojson",
        lambda path: read_region(path, 100),
        '{"type": "Feature", "geometry": {"type": "LineString", "coordinates": [[8, 47], [8.1, 47.1]]}}',
    ),
}
ODD_VALUES = ["0", "-1", "1e999", "1e-320", "1e308", "NaN", "null", "true", "[]", "{}", '""', "9" * 400, "[[1]]"]


def mutate(content, max_size, seed):
    """Byte changes seldom get past a parser, so half of the time one number becomes an odd value."""

    rng, numbers = random.Random(seed), list(re.finditer(rb"-?\d+(\.\d+)?", content))
    if not numbers or rng.random() < 0.5:
        return atheris.Mutate(content, max_size)
    start, end = rng.choice(numbers).span()
    return (content[:start] + rng.choice(ODD_VALUES).encode() + content[end:])[:max_size]


def main(reader, seconds=30):
    name, read, *seeds = READERS[reader]
    folder = Path(tempfile.mkdtemp(prefix="navmatch-fuzz-"))
    shutil.copytree(LIBRARY / "tiles", folder / "tiles")
    (folder / "corpus").mkdir()
    for number, seed in enumerate(seeds):
        if callable(seed):
            seed(folder / name)
        else:
            (folder / name).write_text(seed)
        read(folder / name)
        shutil.copy(folder / name, folder / f"corpus/{number}")
    logging.disable()
    warnings.simplefilter("error", RuntimeWarning)  # it would be a second line of error

    def one(content):
        (folder / name).write_bytes(content)
        with suppress(navmatch.NavmatchError):
            read(folder / name)

    limits = f"-max_total_time={seconds}", "-timeout=10", "-max_len=65536", "-seed=1", f"-artifact_prefix={folder}/"
    atheris.Setup([sys.argv[0], *limits, str(folder / "corpus")], one, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
