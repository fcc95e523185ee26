import json

import cv2
import numpy as np
import pytest
from distributed import LocalCluster
from scipy.io import savemat

from navmatch import InputError
from navmatch.cli import bench
from navmatch.experiments.imagery import find_imagery
from navmatch.experiments.summary import interval
from navmatch.experiments.tiles import count_independent, cut_tiles

SMALL = "--size", 192, "--tiles", 3, "--compare", "average,resnet34"


def correlation(first, second):
    return np.corrcoef(np.ravel(first), np.ravel(second))[0, 1]


def without_times(folder):
    rows = json.loads((folder / "results.json").read_text())["rows"]
    return [{name: value for name, value in row.items() if not name.endswith("_ms")} for row in rows]


def test_rit18_bands_go_by_wavelength_and_tiles_stay_in_the_mask(scene, tmp_path):
    red, green, blue, infrared = scene.transpose(2, 0, 1).astype(np.uint16) * 9
    mask = np.zeros_like(red)
    mask[100:228, 300:428] = 65535
    planes = np.array([infrared, red * 0, blue, red, red * 0, green, mask])
    savemat(
        tmp_path / "rit.mat",
        {"val_data": planes, "band_centers": [[0.8, 0.72, 0.49, 0.68, 0.9, 0.55]]},
        do_compression=True,
    )
    tiles = cut_tiles(find_imagery(tmp_path / "rit.mat", None), {128: 2}, 0)
    assert (len(tiles), count_independent(tiles)) == (2, 1)
    assert all(correlation(tiles[0].bands[..., band], scene[100:228, 300:428, band]) > 0.995 for band in range(4))
    savemat(tmp_path / "other.mat", {"val_data": planes})
    with pytest.raises(InputError, match="no variable band_centers"):
        find_imagery(tmp_path / "other.mat", None)


def test_named_bands_and_folders_of_pairs(scene, raster, tmp_path):
    square = scene[:128, :128]
    for folder, image in (("visible", square[..., 2::-1]), ("IR", square[..., 3])):
        (tmp_path / "pairs" / folder).mkdir(parents=True)
        cv2.imwrite(tmp_path / "pairs" / folder / "1.png", image)
    shuffled = raster("bands.tif", square[..., [3, 0, 2, 1, 0]])
    for path, bands in ((tmp_path / "pairs", None), (shuffled, "nir,-,blue,green,red"), (shuffled, "5,4,3,1")):
        assert np.array_equal(cut_tiles(find_imagery(path, bands), {128: 1}, 0)[0].bands, square)


def test_dates_of_one_place_are_not_independent(scene, raster, tmp_path):
    for name in ("2018.tif", "2020.tif"):
        raster(name, scene[:128, :128], photometric="minisblack")
    assert count_independent(cut_tiles(find_imagery(tmp_path, None), {128: 2}, 0)) == 1


def test_unusable_imagery_gets_one_line(scene, raster, run, tmp_path):
    run("bench", raster("rgb.tif", scene[..., :3]), "-o", tmp_path / "out").refused("rgb.tif", "infrared")
    run("bench", raster("small.tif", scene[:99, :99]), "-o", tmp_path / "out").refused("small.tif", "256 px")


def test_intervals():
    assert interval([1.0, 2, 3], 3)["high"] == pytest.approx(2 + 4.303 / 3**0.5, abs=1e-3)
    assert interval([True] * 10, 10)["low"] == pytest.approx(0.722, abs=1e-3)


def test_results_are_the_same_however_they_are_run(scene, raster, run, tmp_path, monkeypatch):
    path = raster("=<b>name.tif", scene)
    assert run("bench", path, *SMALL, "-o", tmp_path / "one").status == 0
    rows = without_times(tmp_path / "one")
    assert all(row["precision_after"] > 0.98 for row in rows if row.get("live") == "fused")
    page = (tmp_path / "one/report.html").read_text()
    assert "&lt;b&gt;name" in page
    assert "<b>name" not in page
    assert ",\"'=<b>name.tif" in (tmp_path / "one/results.csv").read_text()

    monkeypatch.setattr(bench, "write_report", lambda *_: None)
    run("bench", path, *SMALL, "-o", tmp_path / "two", "--jobs", 2)
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        run("bench", path, *SMALL, "-o", tmp_path / "dask", "--scheduler", cluster.scheduler_address)
    run_task, calls = bench.run_task, []

    def interrupted_once(task):
        calls.append(task)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return run_task(task)

    monkeypatch.setattr(bench, "run_task", interrupted_once)
    assert [run("bench", path, *SMALL, "-o", tmp_path / "resumed").status for _ in range(2)] == [130, 0]
    assert len(calls) == 7
    assert all(without_times(tmp_path / name) == rows for name in ("two", "dask", "resumed"))


def test_a_sweep_goes_from_success_to_failure(run, tmp_path):
    run("bench", "--size", 192, "--tiles", 1, "--compare", "none", "--sweep", "darkness", "-o", tmp_path)
    points = json.loads((tmp_path / "results.json").read_text())["sweeps"]
    assert [point["success"]["mean"] for point in points if point["value"] in (0.3, 0.005)] == [1, 1, 0, 0]
