"""Generated scenes, and frames of them whose truth is worked out with pyproj and GDAL alone."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pyproj
import pytest
import rasterio
from hypothesis import settings
from rasterio.transform import from_origin

import navmatch
from navmatch.cli import main
from navmatch.jobs.cases import forget_files
from navmatch.simulation.scene import make_scene

getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # the command does this before OpenCV is imported
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

GEOD = pyproj.Geod(ellps="WGS84")
UTM = "EPSG:32632", from_origin(300_000, 6_000_000, 0.5, 0.5)  # where grid north is 2.5 degrees from true north
ROOT = Path(__file__).parents[1]


def write_raster(path, image, crs=UTM[0], transform=UTM[1], driver="GTiff", **options):
    planes = np.atleast_3d(image).transpose(2, 0, 1)
    count, height, width = planes.shape
    with rasterio.open(path, "w", driver, width, height, count, crs, transform, planes.dtype, **options) as file:
        file.write(planes)
    return path


@dataclass
class World:
    """A map, and the same ground on a later date."""

    path: Path
    later: np.ndarray
    crs: str
    transform: rasterio.Affine

    def lon_lat(self, x, y):
        return pyproj.Transformer.from_crs(self.crs, 4326, always_xy=True).transform(
            *(self.transform * (x + 0.5, y + 0.5))
        )

    def pixel(self, lon, lat):
        lon = np.where(np.less(lon, -179), np.add(lon, 360), lon)
        corner = ~self.transform * pyproj.Transformer.from_crs(4326, self.crs, always_xy=True).transform(lon, lat)
        return np.array(corner) - 0.5

    def homography(self, x, y, heading_deg, gsd_m, size):
        """Frame to map pixels, by walking on the ellipsoid to three points of the frame."""
        start, middle = self.lon_lat(x, y), (np.array(size) - 1) / 2
        steps = [self.pixel(*GEOD.fwd(*start, heading_deg + turn, 100 * gsd_m)[:2]) - (x, y) for turn in (90, 180)]
        linear = np.array(steps).T / 100
        return np.vstack([np.column_stack([linear, (x, y) - linear @ middle]), [0, 0, 1]])

    def frame(self, x=400, y=330, heading_deg=40, gsd_m=0.4, size=(288, 240)):
        """Red, green, blue and infrared."""
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        return cv2.warpPerspective(self.later, self.homography(x, y, heading_deg, gsd_m, size), size, flags=flags)

    def visible(self, *pose, **named):
        return self.frame(*pose, **named)[..., :3]

    def miss_m(self, fix, x=400, y=330):
        assert fix, fix
        return GEOD.inv(fix.lon, fix.lat, *self.lon_lat(x, y))[2]


@pytest.fixture(scope="session")
def scene():
    return make_scene((768, 640), seed=11)


@pytest.fixture(scope="session")
def other_scene():
    return make_scene((768, 640), seed=12)


@pytest.fixture(scope="session")
def world(scene, tmp_path_factory):
    path = write_raster(tmp_path_factory.mktemp("world") / "map.tif", scene[..., :3])
    return World(path, make_scene((768, 640), seed=11, date=1), *UTM)


@pytest.fixture(scope="session")
def reference(world):
    with navmatch.open_map(world.path) as opened:
        yield opened


@pytest.fixture
def raster(tmp_path):
    return lambda name, *values, **options: write_raster(tmp_path / name, *values, **options)


@pytest.fixture
def world_on(raster, scene):
    """The scene under any georeferencing, on the same date, so that the truth is exact."""
    return lambda crs, transform: World(raster("map.tif", scene[..., :3], crs, transform), scene, crs, transform)


@pytest.fixture
def sample(tmp_path, monkeypatch):
    """A working folder with the shipped sample in it."""
    shutil.copytree(ROOT / "reference_maps/sample", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return [json.loads(line) for line in self.out.splitlines()]

    def refused(self, *words):
        assert self.status == 2, self
        assert len(self.err.splitlines()) == 1, self.err
        assert all(word in self.err for word in words), self.err


@pytest.fixture
def run(capfd):
    def run_command(*arguments):
        capfd.readouterr()
        forget_files()
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capfd.readouterr())

    return run_command
