"""The experiments on one tile. Each follows from the tile and the seed alone, wherever and whenever it runs."""

import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from navmatch.core.geometry import centre
from navmatch.core.results import Fix, NoFix
from navmatch.core.types import Array
from navmatch.experiments.tiles import Tile
from navmatch.fusion.methods import load_method
from navmatch.fusion.pictures import fuse
from navmatch.imagery.pixels import Picture, grey
from navmatch.locate.locator import Locator
from navmatch.maps import ReferenceMap
from navmatch.maps.picture import picture_map
from navmatch.metrics.fusion import as_grey, fusion_metrics
from navmatch.metrics.matches import score_matches
from navmatch.simulation.shots import exposed, nadir_view, shoot

Row = dict[str, Any]
TURNS_DEG = {"no interference": 0.0, "turned 15 degrees": 15.0}
LIVES = ("visible", "infrared", "fused")
SUCCESS_PX = 5.0
SWEEPS = {
    "rotation": (0, 15, 30, 45, 60, 90, 135, 180),
    "scale": (0.4, 0.5, 0.7, 1, 1.4, 2),
    "noise": (2, 5, 10, 20, 40, 80),
    "blur": (0, 1, 2, 3, 4, 6),
    "darkness": (0.3, 0.1, 0.05, 0.02, 0.01, 0.005),
    "haze": (0, 0.5, 0.8, 0.9, 0.95, 0.98),
}
SWEEP_UNITS = {
    "rotation": "degrees", "scale": "size of the reference", "noise": "sigma, of 255", "blur": "sigma, px",
    "darkness": "gain of both frames", "haze": "mean veil over both frames",
}  # fmt: skip


@dataclass(frozen=True)
class Conditions:
    seed: int = 0
    gain: float = 0.3
    noise: float = 2.0
    fusion: str = "resnet34-nav"
    methods: tuple[str, ...] = ()
    matchers: tuple[str, ...] = ("sift",)
    threads: int | None = None


@dataclass(frozen=True)
class Task:
    experiment: str  # "matching", "fusion", or the name of a sweep
    index: int
    tile: Tile
    conditions: Conditions

    @property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng([self.conditions.seed, self.index, zlib.crc32(self.experiment.encode())])


def run_task(task: Task) -> dict[str, list[Row]]:
    run: Callable[[Task], list[Row]] = {"matching": _matching, "fusion": _fusion}.get(task.experiment, _sweep)
    common = {"experiment": task.experiment, "index": task.index, "tile": task.tile.name, "size_px": task.tile.side_px}
    return {"rows": [common | row for row in run(task)]}


def live_frames(task: Task) -> tuple[Array, Array]:
    """The paper's live visible frame is much darker than its reference. Neither frame is ever an unchanged copy."""
    rng, bands, conditions = task.rng, task.tile.bands, task.conditions
    return exposed(bands[..., :3], rng, conditions.gain, conditions.noise), exposed(
        bands[..., 3], rng, 1, conditions.noise
    )


def reference_image(tile: Tile, turn_deg: float, scale: float = 1.0) -> tuple[Array, Array]:
    """The clean visible tile, turned about its centre and resized; and the true `reference_from_frame`."""
    size = (round(tile.side_px * scale),) * 2
    frame_from_reference = nadir_view(centre((tile.side_px,) * 2), -turn_deg, 1 / scale, (size[0], size[1]))
    return shoot(grey(tile.bands[..., :3]), frame_from_reference, (size[0], size[1])), np.linalg.inv(
        frame_from_reference
    )


def match_once(task: Task, reference: ReferenceMap, matcher: str, frames: tuple[Array, ...]) -> Fix | NoFix:
    conditions = task.conditions
    return Locator(reference, matcher, conditions.fusion, threads=conditions.threads, fused_only=True).locate(
        frames[0], frames[1] if len(frames) > 1 else None
    )


def _scored(result: Fix | NoFix, truth: Array, side_px: int) -> Row:
    scores = score_matches(result, truth, (side_px, side_px)) if result else {"correct_before": 0, "correct_after": 0}
    success = bool(result) and scores["corner_error_px"] <= SUCCESS_PX * max(1.0, np.sqrt(np.linalg.det(truth)))
    times = {"time_ms": result.timing_ms.total, "map_ms": result.timing_ms.map}
    return {"fix": bool(result), "success": bool(success), **scores, **times}


def _matching(task: Task) -> list[Row]:
    visible, infrared = live_frames(task)
    rows = []
    for condition, turn_deg in TURNS_DEG.items():
        image, truth = reference_image(task.tile, turn_deg)
        reference = picture_map(Picture.of(image))
        for matcher in task.conditions.matchers:
            for live, frames in zip(LIVES, ((visible,), (infrared,), (visible, infrared)), strict=True):
                scores = _scored(match_once(task, reference, matcher, frames), truth, task.tile.side_px)
                rows.append({"condition": condition, "matcher": matcher, "live": live, **scores})
    return rows


def _fusion(task: Task) -> list[Row]:
    visible, infrared = as_grey(task.tile.bands[..., :3]).astype(np.uint8), task.tile.bands[..., 3]
    rows = []
    for method in task.conditions.methods:
        load_method(method, task.conditions.threads)
        started_s = time.perf_counter()
        fused = fuse(visible, infrared, method=method, threads=task.conditions.threads)
        time_ms = round(1000 * (time.perf_counter() - started_s), 1)
        rows.append({"method": method, **fusion_metrics(visible, infrared, fused), "time_ms": time_ms})
    return rows


def _sweep(task: Task) -> list[Row]:
    """One thing changes from the matching tables' conditions, for the fused pair."""
    rows, kind, bands = [], task.experiment, task.tile.bands
    references: dict[tuple[float, float], tuple[ReferenceMap, Array]] = {}
    for value in SWEEPS[kind]:
        pose = value if kind == "rotation" else 0, value if kind == "scale" else 1
        if pose not in references:
            image, truth = reference_image(task.tile, *pose)
            references[pose] = picture_map(Picture.of(image)), truth
        flaw = {"noise": "noise", "blur": "blur_px", "darkness": "gain", "haze": "haze"}.get(kind)
        flaws, rng = {"noise": task.conditions.noise} | ({flaw: value} if flaw else {}), task.rng
        frames = (
            exposed(bands[..., :3], rng, **{"gain": task.conditions.gain} | flaws),
            exposed(bands[..., 3], rng, **flaws),
        )
        for matcher in ("sift", "dense"):
            scores = _scored(
                match_once(task, references[pose][0], matcher, frames), references[pose][1], task.tile.side_px
            )
            rows.append({"value": value, "matcher": matcher, **scores})
    return rows
