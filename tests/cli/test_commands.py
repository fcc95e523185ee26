import csv
import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import navmatch
from navmatch.cli import COMMANDS

PAIR = "live.png", "ref.tif", "--ir", "ir.png"
PRIORS = "--gsd", 0.39, "--heading", 35


def test_match_prints_the_contracts_json_and_scores_the_truth(run, sample):
    outcome = run("match", *PAIR, *PRIORS, "--json", "--truth", "truth.txt", "--plot", "out.png")
    (fix,) = outcome.json
    assert (outcome.status, outcome.err) == (0, "")
    assert {
        "lat",
        "lon",
        "heading_deg",
        "gsd_m",
        "cov_en_m2",
        "homography",
        "method",
        "matches",
        "inliers",
    } < fix.keys()
    assert (fix["fix"], fix["fusion"], fix["gsd_m"]) == (True, "resnet34-nav", pytest.approx(0.375, rel=0.01))
    assert fix["truth"]["precision_after"] > 0.95
    assert cv2.imread("out.png").std() > 20


def test_no_fix_exits_1(run, sample):
    cv2.imwrite("blank.png", np.zeros((99, 99), np.uint8))
    outcome = run("match", "blank.png", "ref.tif", *PRIORS)
    assert outcome.status == 1
    assert "no_texture" in outcome.out


@pytest.mark.parametrize("content", [None, b"", b"not a picture", "half", "folder"])
@pytest.mark.parametrize(
    ("original", "command"),
    [
        ("live.png", "match BAD ref.tif"),
        ("ref.tif", "match live.png BAD"),
        ("ir.png", "match live.png ref.tif --ir BAD"),
        ("truth.txt", "match live.png ref.tif --truth BAD"),
        ("truth.txt", "match live.png ref.tif --camera BAD"),
        ("truth.txt", "match live.png ref.tif --alignment BAD"),
        ("live.png", "match live.png ref.tif --dem BAD"),
        ("live.png", "fuse BAD ir.png -o out.png"),
        ("live.png", "metrics live.png ir.png BAD"),
        ("live.png", "align live.png BAD -o rig.json"),
        ("live.png", "batch BAD"),
        ("ref.tif", "map build BAD -o library"),
        ("ref.tif", "map info BAD"),
        ("ref.tif", "bench BAD"),
        ("truth.txt", "track BAD ref.tif"),
        ("live.png", "track . ref.tif --fps 5 --telemetry BAD"),
        ("live.png", "match live.png ref.tif --mask BAD"),
        ("live.png", "match live.png ref.tif --detector BAD"),
        ("live.png", "detect live.png --model BAD"),
        ("live.png", "map build ref.tif -o library --area BAD"),
        ("ref.tif", "train BAD -o mine.onnx"),
        ("ref.tif", "train BAD --model detector -o mine.onnx"),
        ("ref.tif", "ablate . BAD"),
    ],
)
def test_a_bad_file_gets_one_line_that_names_it(run, sample, original, command, content):
    bad = Path("bad").with_suffix(Path(original).suffix)
    if content == "folder":
        bad.mkdir()
    elif content is not None:
        whole = Path(original).read_bytes()
        bad.write_bytes(whole[: len(whole) // 2] if content == "half" else content)
    run(*command.replace("BAD", str(bad)).split()).refused(str(bad))


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (("--gsd", "-1"), "--gsd"),
        (("--heading", "nan"), "--heading"),
        (("--near", "95,8"), "--near"),
        (("--radius", "50"), "--near"),
        (("--fusion", "best"), "resnet34-nav"),
        (("--plot", "live.png"), "also an input"),
        (("--plot", "nowhere/out.png"), "does not exist"),
    ],
)
def test_a_bad_option_is_named_and_nothing_is_touched(run, sample, arguments, named):
    before = {path: path.read_bytes() for path in sample.iterdir()}
    run("match", *PAIR, *arguments).refused(named)
    assert {path: path.read_bytes() for path in sample.iterdir()} == before


def test_a_full_disk_leaves_the_earlier_output(run, sample, monkeypatch):
    Path("out.png").write_text("earlier")
    before = set(sample.iterdir())

    def full(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    run("fuse", "live.png", "ir.png", "-o", "out.png").refused("out.png", "no space")
    assert (Path("out.png").read_text(), set(sample.iterdir())) == ("earlier", before)


def test_batch_goes_on_after_a_bad_row(run, sample, monkeypatch):
    rows = (
        "id;live;ir;map;gsd;heading",
        "a;live.png;ir.png;ref.tif;0,39;35",
        "b;gone.png;;ref.tif;;",
        "=c;ir.png;;ref.tif;0,39;35",
    )
    Path("t.csv").write_text("\n".join(rows))
    monkeypatch.chdir(sample.parent)
    outcome = run("batch", sample / "t.csv")
    assert outcome.status == 2
    assert [(row["id"], row["fix"], "error" in row) for row in outcome.json] == [
        ("a", True, False),
        ("b", False, True),
        ("=c", True, False),
    ]
    run("batch", sample / "t.csv", "--jobs", 2, "--output", sample / "out.csv")
    first, _, last = csv.DictReader((sample / "out.csv").read_text().splitlines())
    assert (float(first["lat"]), last["id"]) == (pytest.approx(outcome.json[0]["lat"], abs=1e-8), "'=c")


def test_tags_are_used_named_survived_and_overruled(run, world, tmp_path):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[41989] = 35
    exif.get_ifd(0x8825).update({1: "N", 2: (1.0, 0.0, 0.0), 3: "E", 4: (1.0, 0.0, 0.0)})
    values = {"GimbalYawDegree": 130, "GimbalPitchDegree": -90, "GimbalRollDegree": 0, "RelativeAltitude": 115}
    xmp = " ".join(f'drone-dji:{name}="{value}"' for name, value in values.items())
    Image.fromarray(world.visible()).save(frame := tmp_path / "dji.jpg", exif=exif, xmp=xmp.encode(), quality=95)
    (fix,) = run("match", frame, world.path, "--json").json
    assert (fix["contradicted_priors"], fix["heading_deg"]) == (["heading"], pytest.approx(40, abs=1))
    assert {"heading_deg", "above_takeoff_m", "camera"} < set(fix["priors_from_tags"])
    assert "heading_deg" not in run("match", frame, world.path, "--json", "--heading", 40).json[0]["priors_from_tags"]
    assert run("match", frame, world.path, "--json", "--use-gps").json[0]["reason"] == "outside_priors"


def test_align_writes_what_fuse_reads(run, sample):
    cv2.imwrite("narrow.png", cv2.imread("ir.png", cv2.IMREAD_UNCHANGED)[20:270, 80:330])
    run("fuse", "live.png", "narrow.png", "-o", "out.png").refused("narrow.png", "navmatch align")
    assert run("align", "live.png", "narrow.png", "-o", "rig.json").status == 0
    matrix = np.array(json.loads(Path("rig.json").read_text())["visible_from_infrared"])
    assert matrix[:2, 2] == pytest.approx([80, 20], abs=1.5)
    assert run("fuse", "live.png", "narrow.png", "-o", "out.png", "--alignment", "rig.json").status == 0


def test_the_demo_says_that_it_is_synthetic_and_keeps_to_its_own_files(run, sample):
    outcome = run("demo")
    assert outcome.status == 0
    assert "synthetic" in outcome.out
    assert Path("navmatch-demo/match.png").is_file()
    run("demo", "-o", ".").refused("no demo wrote it")


@pytest.mark.parametrize("command", [*COMMANDS, "map build", "map info"])
def test_every_help_has_an_example(run, command):
    assert "Example: navmatch" in run(*command.split(), "--help").out


def test_nodata_tags_change_neither_a_mask_nor_the_metrics(run, sample, raster):
    top = np.float32(np.arange(288)[:, None] < np.full(384, 20))
    for mask in (raster("a.tif", top, nodata=0), raster("b.tif", np.uint8(255 * top), nodata=255)):
        assert run("match", *PAIR, *PRIORS, "--mask", mask).status == 0
    counts = cv2.imread("ir.png", cv2.IMREAD_UNCHANGED)
    counts[:6, :6] = 0
    run("fuse", "live.png", "ir.png", "-o", "out.png")
    clean, holed = (
        run("metrics", "live.png", ir, "out.png", "--json").json[0]
        for ir in ("ir.png", raster("c.tif", counts, nodata=0))
    )
    assert holed["Qabf"] == pytest.approx(clean["Qabf"], abs=0.02)


def test_other_files_are_never_written_over(run, sample):
    for name in ("tiles", "project"):
        Path(name).mkdir()
    Path("ref.tif").rename("tiles/ref.tif")
    Path("ir.png").rename("tiles/preview.png")
    Path("project/library.json").write_text('{"name": "mine"}')
    run("match", "live.png", "tiles", "--plot", "tiles/preview.png").refused("input folder")
    run("map", "build", "tiles", "-o", "project").refused("not a library")
    run("align", "live.png", "live.png", "-o", "tiles/ref.tif").refused(".json")
    run("align", "a/1.png", "a/2.png", "b/1.png", "b/2.png", "-o", "rig.json").refused("name the folders")


def test_features_of_ones_own_are_used_with_their_calibration(run, sample):
    for path in (Path(navmatch.__file__).parent / "models").glob("dense.*"):
        shutil.copy(path, path.name.replace("dense", "mine"))
    assert run("match", *PAIR, *PRIORS, "--features", "mine.onnx").status == 0
    Path("mine.calibration.json").unlink()
    run("match", *PAIR, *PRIORS, "--features", "mine.onnx").refused("mine.")


def test_a_refusal_on_a_damaged_map_is_an_error(run, sample):
    assert run("map", "build", "ref.tif", "-o", "library", "--no-features").status == 0
    for tile in Path("library").rglob("*.tif"):
        tile.write_bytes(tile.read_bytes()[:2000])
    run("match", "live.png", "library", *PRIORS).refused("library", "map build")
