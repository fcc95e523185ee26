"""How well a detector does on a labelled folder, by COCO's rules."""

import io
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from navmatch.core.errors import InputError
from navmatch.core.types import Array
from navmatch.detection.detector import MOST_OBJECTS, Detector
from navmatch.io.labels import Labelled

LEAST_SCORE = 0.002  # average precision counts doubtful boxes too


@dataclass(frozen=True, eq=False)
class Scores:
    """`classes` has those with a box to find. A curve is the precision at recalls of 0, 0.01 ... 1, at IoU 0.5."""

    classes: dict[str, dict[str, float]]
    curves: dict[str, Array]
    frames: int
    frames_per_s: float

    def to_dict(self) -> dict[str, Any]:
        rows = list(self.classes.values())
        means = {name: round(float(np.mean([row[name] for row in rows])), 4) for name in rows[0]}
        overall = means | {"boxes": sum(row["boxes"] for row in rows), "frames": self.frames}
        return overall | {"frames_per_s": round(self.frames_per_s, 1), "classes": self.classes}


def score_detector(
    detector: Detector, folder: Path, names: Sequence[str], moments: Iterable[Labelled], min_score: float
) -> Scores:
    """Classes go by name. Precision and recall are those of the boxes that score at least `min_score`."""
    known, truths, found, seconds = detector.design.classes, [], [], []
    for number, moment in enumerate(moments):
        if unknown := {names[kind] for kind in moment.classes} - set(known):
            raise InputError(f"{folder}: the class '{min(unknown)}' is unknown to {detector.path}: {', '.join(known)}")
        frames, started_s = moment.frames(), perf_counter()
        detections = detector.detect(*frames, min_score=min(min_score, LEAST_SCORE))
        seconds.append(perf_counter() - started_s)
        size = next(frame for frame in frames if frame is not None).shape[1::-1]
        for kind, box, crowd in zip(moment.classes, moment.boxes * np.tile(size, 2) - 0.5, moment.crowd, strict=True):
            truths.append(_entry(number, known.index(names[kind]), box, iscrowd=int(crowd)))
        found += [_entry(number, known.index(each.name), each.box, score=each.score) for each in detections]
    result = _evaluated(truths, found, len(seconds), len(known))
    classes, curves = {}, {}
    for kind, name in enumerate(known):
        if (precision := result.eval["precision"][:, :, kind, 0, 0]).min() >= 0:
            images = [each for each in result.evalImgs if each and each["category_id"] == kind]
            averages = {"AP50": precision[0].mean(), "AP50:95": precision.mean()}
            classes[name], curves[name] = _row(images, averages, min_score), precision[0]
    if not classes:
        raise InputError(f"{folder}: its labels hold only crowds")
    return Scores(classes, curves, len(seconds), 1 / float(np.median(seconds)))


def _entry(image: int, kind: int, box: Iterable[float], **more: float) -> dict[str, Any]:
    left, top, right, bottom = box
    bbox = [left, top, right - left, bottom - top]
    return {"image_id": image, "category_id": kind, "bbox": bbox, "area": bbox[2] * bbox[3], **more}


def _evaluated(truths: list[dict[str, Any]], found: list[dict[str, Any]], images: int, classes: int) -> COCOeval:
    with redirect_stdout(io.StringIO()):  # the library prints its progress
        sides = COCO(), COCO()
        for side, entries in zip(sides, (truths, found), strict=True):
            side.dataset = {
                "images": [{"id": number} for number in range(images)],
                "categories": [{"id": number} for number in range(classes)],
                "annotations": [entry | {"id": number} for number, entry in enumerate(entries, 1)],
            }
            side.createIndex()
        result = COCOeval(*sides, "bbox")
        result.params.maxDets, result.params.areaRng = [MOST_OBJECTS], [[0, np.inf]]
        result.evaluate()
        result.accumulate()
    return result


def _row(images: list[dict[str, Any]], averages: dict[str, float], min_score: float) -> dict[str, float]:
    counted = [(np.array(each["dtScores"]) >= min_score) & ~each["dtIgnore"][0] for each in images]
    right = sum(np.count_nonzero(each["dtMatches"][0][kept]) for each, kept in zip(images, counted, strict=True))
    boxes = sum(int(np.count_nonzero(each["gtIgnore"] == 0)) for each in images)
    shares = averages | {"precision": right / max(1, sum(map(np.count_nonzero, counted))), "recall": right / boxes}
    return {name: round(float(value), 4) for name, value in shares.items()} | {"boxes": boxes}
