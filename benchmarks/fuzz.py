"""Fuzz one of the readers with atheris (`pip install atheris`). Anything but a NavmatchError is a finding.

python benchmarks/fuzz.py calibration|table|telemetry|subtitles|yolo|coco|manifest|alignment|area [SECONDS]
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

with atheris.instrument_imports(include=["navmatch"]):
    import navmatch
    from navmatch.io.label_formats import coco_entries, yolo_entry
    from navmatch.io.telemetry import read_telemetry
    from navmatch.io.text import read_json
    from navmatch.jobs.cases import read_cases
    from navmatch.maps.region import Region

LIBRARY = Path(__file__).parents[1] / "tests/maps/library-format-1"
CAMERA = {"image_width": 640, "image_height": 480, "K": [500, 0, 320, 0, 500, 240, 0, 0, 1], "D": [0.1, 0, 0, 0, 0]}
COCO = {
    "images": [{"id": 1, "file_name": "a.png", "width": 100, "height": 50}],
    "categories": [{"id": 3, "name": "car"}],
    "annotations": [{"id": 4, "image_id": 1, "category_id": 3, "bbox": [10, 10, 40, 30], "iscrowd": 0}],
}
RIG = {"navmatch_alignment": 1, "visible_from_infrared": [[1, 0, 2], [0, 1, 3], [0, 0, 1]]}
# The file's name, its reader, and good files to start from.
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
        lambda path: read_telemetry(path).at(0.5),
        "time,heading,lat,lon,gimbal_yaw,gimbal_pitch\n0,350,47,8,30,-90\n1,10,47.1,8.1,31,-80\n",
        "time\theight\n2026-05-01T10:00:00+02:00\t120\n",
    ),
    "subtitles": (
        "log.srt",
        lambda path: read_telemetry(path).at(0.5),
        "1\n00:00:00,000 --> 00:00:01,000\n[latitude: 47] [longitude: 8] [rel_alt: 90.2] [gb_yaw: 3 gb_pitch: -90]\n",
    ),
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
        lambda path: Region(path, 100),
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
        (folder / name).write_text(seed)
        read(folder / name)
        (folder / f"corpus/{number}").write_text(seed)
    logging.disable()
    warnings.simplefilter("error", RuntimeWarning)  # it would be a second line of error

    def one(content):
        (folder / name).write_bytes(content)
        with suppress(navmatch.NavmatchError):
            read(folder / name)

    limits = f"-max_total_time={seconds}", "-timeout=10", "-max_len=8192", "-seed=1", f"-artifact_prefix={folder}/"
    atheris.Setup([sys.argv[0], *limits, str(folder / "corpus")], one, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
