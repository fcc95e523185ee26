"""The generated sample: a map, and a dark, turned pair of frames from another date."""

from pathlib import Path

import numpy as np

from navmatch.io.images import write_image
from navmatch.io.output import write_text
from navmatch.simulation.scene import ORIGIN_M, make_scene, write_scene
from navmatch.simulation.shots import exposed, nadir_view, shoot

MAP_SIZE, FRAME_SIZE = (768, 640), (384, 288)
FILES = ("ref.tif", "live.png", "ir.png", "truth.txt", "cases.csv")


def write_sample(folder: Path, seed: int = 3) -> None:
    rng = np.random.default_rng(seed)
    jpeg = {"compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 92, "predictor": 1}
    write_scene(folder / "ref.tif", make_scene(MAP_SIZE, seed)[..., :3], ORIGIN_M, **jpeg)
    map_from_frame = nadir_view(np.array([430.0, 300.0]), 38.0, 0.75, FRAME_SIZE)
    bands = shoot(make_scene(MAP_SIZE, seed, date=1), map_from_frame, FRAME_SIZE)
    write_image(folder / "live.png", exposed(bands[..., :3], rng, gain=0.12))
    write_image(folder / "ir.png", 7400 + 3 * exposed(bands[..., 3], rng).astype(np.uint16))
    write_text(
        folder / "truth.txt", "".join(" ".join(f"{value:.9g}" for value in row) + "\n" for row in map_from_frame)
    )
    rows = "id,live,ir,map,gsd,heading", "pair,live.png,ir.png,ref.tif,0.39,35", "infrared,ir.png,,ref.tif,,"
    write_text(folder / "cases.csv", "\n".join(rows) + "\n")
