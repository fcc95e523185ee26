import json
import shutil

import numpy as np
import pytest
from rasterio.transform import from_origin

import navmatch
from navmatch.cli import train
from navmatch.models.runtime import SHIPPED
from navmatch.simulation.scene import make_scene
from navmatch.training.calibration import examples
from navmatch.training.calibration import run as calibrating
from navmatch.training.calibration.fitting import FALSE_RATE, Sample, fit_weights, tail_quantile
from navmatch.verify.calibration import TERMS


@pytest.fixture
def model(tmp_path):
    for suffix in (".onnx", ".fine.onnx", ".calibration.json"):
        shutil.copy(SHIPPED / f"dense{suffix}", tmp_path / f"mine{suffix}")
    return tmp_path / "mine.onnx"


def with_a_note(path):
    """The same network in other bytes: a documentation string is appended to the ONNX message."""
    path.write_bytes(path.read_bytes() + b"\x32\x04mine")


@pytest.mark.parametrize("suffix", [".onnx", ".fine.onnx"])
def test_a_model_with_another_digest_is_refused(reference, model, suffix):
    with_a_note(model.with_suffix(suffix))
    with pytest.raises(navmatch.InputError, match=r"fitted for another model.*navmatch calibrate"):
        navmatch.Locator(reference, features=model)


def test_a_users_weights_are_the_ones_used(world, reference, model):
    prior = navmatch.Prior(heading_deg=45, gsd_m=0.42)
    before = navmatch.Locator(reference, "dense", features=model).locate(world.visible(), prior=prior)
    path = model.with_suffix(".calibration.json")
    record = json.loads(path.read_text())
    record["weights"]["constant"] -= 2
    path.write_text(json.dumps(record))
    after = navmatch.Locator(reference, "dense", features=model).locate(world.visible(), prior=prior)
    assert after.margin_nats == pytest.approx(before.margin_nats - 2, abs=0.02)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:40], "damaged"),
        (lambda text: "[]", "damaged"),
        (lambda text: text.replace('"block_peak"', '"peak"'), "damaged"),
        (lambda text: text.replace('"constant":', '"constant": NaN, "was":'), "damaged"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "later navmatch"),
    ],
)
def test_a_damaged_calibration_is_named(reference, model, damage, cause):
    path = model.with_suffix(".calibration.json")
    path.write_text(damage(path.read_text()))
    with pytest.raises(navmatch.InputError, match=f"mine.calibration.json: .*{cause}"):
        navmatch.Locator(reference, features=model)


def test_a_model_without_a_calibration_is_refused(reference, model):
    model.with_suffix(".calibration.json").unlink()
    with pytest.raises(navmatch.InputError, match="has no calibration"):
        navmatch.Locator(reference, features=model)


def test_the_tail_of_an_exponential_is_extended_truly():
    values = np.random.default_rng(0).exponential(2, 20_000)
    assert tail_quantile(values, 1e-6) == pytest.approx(2 * np.log(1e6), rel=0.06)


def test_the_fit_finds_the_term_that_tells_and_keeps_false_places_out():
    rng = np.random.default_rng(0)

    def sample(is_true):
        values = {
            "constant": 1,
            "block_peak": rng.exponential() + is_true * rng.uniform(0, 30),
            "edge_peak": rng.normal(),
        }
        return Sample(dict.fromkeys(TERMS, 0.0) | values, 18, is_true)

    weights = fit_weights([sample(number % 4 == 0) for number in range(4000)])
    assert abs(weights["edge_peak"]) < 0.2 < weights["block_peak"]
    assert weights["swept_edges"] == 0
    passing_peak = (18 - weights["constant"]) / weights["block_peak"]
    assert passing_peak == pytest.approx(-np.log(FALSE_RATE), rel=0.15)


def test_calibrate_writes_the_same_file_twice_and_match_takes_it(run, raster, model, world, reference, monkeypatch):
    monkeypatch.setattr(calibrating, "SEARCHES", (60, 60))
    monkeypatch.setattr(calibrating, "MIN_TRUE", 5)
    monkeypatch.setattr(examples, "NO_HEADING_SHARE", 0)
    (folder := model.parent / "places").mkdir()
    for seed in range(4):
        place = from_origin(300_000 + 1000 * seed, 6_000_000, 0.5, 0.5)
        raster(f"places/{seed}.tif", make_scene((200, 200), seed)[..., :3], transform=place)
    with_a_note(model)
    (report,) = run("calibrate", folder, "--features", model).json
    assert report["held_out"]["false_fixes"] == 0 < report["held_out"]["right"]
    assert run("calibrate", folder, "--features", model, "-o", model.parent / "again.json").status == 0
    assert (model.parent / "again.json").read_bytes() == model.with_suffix(".calibration.json").read_bytes()
    locator = navmatch.Locator(reference, "dense", features=model)
    assert world.miss_m(locator.locate(world.visible(), prior=navmatch.Prior(heading_deg=45, gsd_m=0.42))) < 0.6


def test_calibrate_names_bad_input(run, model, tmp_path):
    run("calibrate", tmp_path / "absent", "--features", model).refused("absent", "not a folder")
    run("calibrate", tmp_path, "--features", SHIPPED / "deepfuse.onnx", "-o", tmp_path / "c.json").refused(
        "dense-features"
    )
    run("calibrate", tmp_path, "--features", model, "-o", model).refused("also an input")


def test_training_a_dense_model_ends_with_its_calibration(run, tmp_path, monkeypatch):
    monkeypatch.setattr(train, "trained", lambda *arguments: None)
    monkeypatch.setattr(train, "save_model", lambda run, output: {})
    monkeypatch.setattr(train, "calibrate_model", lambda folder, model, seed: {"calibrated": [model.name, seed]})
    (summary,) = run("train", tmp_path, "-o", tmp_path / "new.onnx", "--model", "dense", "--seed", 3).json
    assert summary["calibrated"] == ["new.onnx", 3]
