"""What several benchmarks share."""

import json
import subprocess
import sys

import numpy as np
import pyproj
import rasterio

from navmatch.simulation.scene import CRS, GSD_M, ORIGIN_M

GEOD = pyproj.Geod(ellps="WGS84")
NAVMATCH = sys.executable, "-m", "navmatch"


def process(*arguments):
    """Run a command. Returns its standard output, its seconds and its peak megabytes."""
    # Linux counts a parent's memory in its child's peak, so a small process in between does the measuring.
    done = subprocess.run(
        [sys.executable, "-S", __file__.replace("common.py", "peak.py"), *map(str, arguments)],
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode > 1:
        sys.exit(f"{arguments}: {done.stderr}")
    seconds, megabytes = json.loads(done.stderr.splitlines()[-1])
    return done.stdout, seconds, megabytes


def write(path, image, crs=CRS, transform=None, **options):
    planes = np.atleast_3d(image).transpose(2, 0, 1)
    transform = transform or rasterio.transform.from_origin(*ORIGIN_M, GSD_M, GSD_M)
    with rasterio.open(
        path, "w", "GTiff", *planes.shape[:0:-1], len(planes), crs, transform, planes.dtype, tiled=True, **options
    ) as file:
        file.write(planes)
    return path


def lon_lat(dataset, x, y):
    """Where GDAL puts a pixel's centre."""
    points, crs = dataset.gcps
    place = rasterio.transform.xy(points or dataset.transform, y, x)
    return pyproj.Transformer.from_crs(crs or dataset.crs, 4326, always_xy=True).transform(*place)
