"""Training the detector on crops of labelled pairs."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from cachetools import LRUCache, cached
from scipy.cluster.vq import kmeans2
from torch import Tensor, nn

from navmatch.core.errors import InputError
from navmatch.core.types import Array, Size
from navmatch.detection.design import ANCHORS, KIND, NOTE, PLANES, STRIDES, Design, bands_of, working_size
from navmatch.imagery.sources import Frame
from navmatch.io.labels import Labelled, read_labelled
from navmatch.io.places import VALIDATION_SHARE
from navmatch.training.detector_loss import ABSENT, UNSURE, detection_loss
from navmatch.training.detector_network import DetectorNetwork
from navmatch.training.recipe import Course, Settings
from navmatch.training.sensors import Rng, blur, log_uniform, noise

ZOOM = 1.6  # either way
MIN_CROP_PX, HELD_PERCENT = 128, 92  # a crop holds most boxes whole, since one that it cuts teaches the wrong size
AT_AN_OBJECT = 0.65  # the share of crops
DROPPED = 0.08  # the share of crops without the one sensor, and again without the other
MOST_BOXES = 256  # in one mosaic
MIN_SHOWN, MIN_SIDE_PX = 0.6, 2.5  # with less of it in the crop, a box is unsure
CACHE_BYTES = 1 << 30

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Frames:
    moments: Sequence[Labelled]

    def __len__(self) -> int:
        return len(self.moments)

    def draw(self, rng: Rng) -> list[Labelled]:
        return [self.moments[index] for index in rng.integers(len(self.moments), size=4)]


@cached(LRUCache(CACHE_BYTES, getsizeof=lambda bands: bands.nbytes))
def _bands(moment: Labelled, image_px: int) -> Array:
    visible, infrared = moment.frames()
    height, width = next(image for image in (visible, infrared) if image is not None).shape[:2]
    return bands_of(visible, None if infrared is None else Frame(infrared), working_size((width, height), image_px))


def detector_course(folder: Path, settings: Settings) -> Course:
    """The last frames by name are kept for validation, since neighbouring frames look alike."""
    names, moments = read_labelled(folder)
    sensors = list(moments[0].files) if settings.sensors == "all" else [settings.sensors]
    if sensors[0] not in moments[0].files:
        raise InputError(f"{folder}: holds no folder named {sensors[0]}")
    digest, sizes_px = hashlib.sha256(repr(names).encode()), []
    for moment in moments:
        bands = _bands(moment, settings.image_px)
        digest.update(bands[::8, ::8].tobytes() + moment.boxes.tobytes() + moment.classes.tobytes())
        sizes_px.append(((moment.boxes[:, 2:] - moment.boxes[:, :2]) * bands.shape[1::-1])[~moment.crowd])
    first_held = len(moments) - max(1, round(VALIDATION_SHARE * len(moments)))
    if not any(map(len, sizes_px[:first_held])):
        raise InputError(f"{folder}: has no boxes left to train on, once its last frames are kept for validation")
    seen_px = np.vstack(sizes_px[:first_held])
    design = Design(names, sensors, settings.image_px, anchors_of(seen_px).tolist())
    recipe = Detection(design, settings, max(MIN_CROP_PX, float(np.percentile(seen_px.max(axis=1), HELD_PERCENT))))
    log.info("sensors: %s; classes: %s; %d boxes", ", ".join(sensors), ", ".join(names), len(seen_px))
    halves = Frames(moments[:first_held]), Frames(moments[first_held:])
    return Course(recipe, *halves, digest.hexdigest(), {NOTE: json.dumps(asdict(design))})


def anchors_of(sizes_px: Array) -> Array:
    """Clusters of the boxes' sizes by k-means++, under the zooms that training gives them; the smallest first."""
    rng = np.random.default_rng(0)
    logs = np.log(np.maximum(rng.choice(sizes_px, 4000), MIN_SIDE_PX)) + rng.uniform(-1, 1, (4000, 1)) * np.log(ZOOM)
    centres = kmeans2(logs, ANCHORS * len(STRIDES), 30, minit="++", seed=rng)[0]
    return np.exp(centres[np.argsort(centres.sum(axis=1))]).round(2)


class Detection:
    """`detector`: both frames and the boxes move together, and each sensor is lit, blurred or lost on its own."""

    batch_size, learning_rate = 4, 4e-3
    kind, stride = KIND, STRIDES[-1]
    outputs: tuple[str, ...] = tuple(f"stride{stride}" for stride in STRIDES)

    def __init__(self, design: Design, settings: Settings, crop_px: float = MIN_CROP_PX) -> None:
        network = DetectorNetwork(settings.size, design.sensors, len(design.classes), settings.encoders, settings.gate)
        self.network: nn.Module = network
        self.inputs, self._design = network.planes, design
        self._side_px = self.stride * max(2, round(2 * min(design.image_px, crop_px) / self.stride))

    def sample(self, moments: Sequence[Labelled], rng: Rng) -> tuple[Array, ...]:
        """A mosaic of four crops. One crop so small would have the network's padding in view from every cell."""
        side = self._side_px
        xs, ys = ((0, int(rng.uniform(0.25, 0.75) * side), side) for _ in range(2))
        mosaic, labels = np.zeros((4, side, side), np.float32), []
        for moment, (row, column) in zip(moments, np.ndindex(2, 2), strict=True):
            (left, right), (top, bottom) = xs[column : column + 2], ys[row : row + 2]
            crop, boxes = _crop(_bands(moment, self._design.image_px), moment, (right - left, bottom - top), rng)
            lost = int(rng.random() / DROPPED) if len(self.inputs) == 2 else None
            for index, name in enumerate(self.inputs):
                mosaic[PLANES[name], top:bottom, left:right] = _varied(crop[..., PLANES[name]], rng) * (index != lost)
            labels.append(boxes + np.array([0, left, top, 0, 0]))
        rows = np.vstack(labels)[:MOST_BOXES]
        padded = np.pad(rows, ((0, MOST_BOXES - len(rows)), (0, 0)), constant_values=ABSENT)
        return *(mosaic[PLANES[name]] for name in self.inputs), padded

    def loss(self, *batch: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        outputs, labels = self.network(*batch[:-1]), batch[-1]
        with torch.autocast(labels.device.type, enabled=False):
            return detection_loss(outputs, labels, torch.tensor(self._design.anchors_px, device=labels.device))


def _varied(image: Array, rng: Rng) -> Array:
    """H x W x planes, as another exposure and camera would give it; planes x H x W."""
    planes = image.shape[2]
    mixing = np.eye(planes) + rng.uniform(-0.5, 1) * (1 / planes - np.eye(planes)) + rng.normal(0, 0.06, (planes,) * 2)
    image = cv2.transform(np.ascontiguousarray(image), mixing * log_uniform(rng, 0.6, 1.6))
    image = blur(image, rng.uniform(0.5, 1.5)) if rng.random() < 0.25 else image
    image = image + np.float32(rng.normal(0, 0.15)) * np.abs(image) + np.float32(rng.normal(0, 0.4))
    image = np.atleast_3d(image).transpose(2, 0, 1)
    return image + noise(image.shape[1:], rng) * rng.uniform(0, 0.15) if rng.random() < 0.4 else image


def _crop(bands: Array, moment: Labelled, size: Size, rng: Rng) -> tuple[Array, Array]:
    """A zoomed and perhaps mirrored part of the bands, and its boxes: class, centre x and y, width and height."""
    zoom = log_uniform(rng, 1 / ZOOM, ZOOM) * np.exp(rng.normal(0, 0.07, 2)) * [rng.choice([-1, 1]), 1]
    whole = zoom * bands.shape[1::-1]
    corners = np.sort(moment.boxes.reshape(-1, 2, 2) * whole, axis=1)
    if len(corners) and rng.random() < AT_AN_OBJECT:
        low, high = rng.choice(corners)
        offset = rng.random(2) * (size - (high - low)) - low
    else:
        offset = np.divide(size, 2) - rng.uniform(0.08, 0.92, 2) * whole
    transform = np.column_stack([np.diag(zoom), offset + (zoom - 1) / 2])  # boxes count from a pixel's corner
    cut = np.clip(corners + offset, 0, size)
    sizes = cut[:, 1] - cut[:, 0]
    shown = sizes.prod(axis=1) / (corners[:, 1] - corners[:, 0]).prod(axis=1)
    unsure = moment.crowd | (shown < MIN_SHOWN) | (sizes.min(axis=1) < MIN_SIDE_PX)
    rows = np.column_stack([np.where(unsure, UNSURE, moment.classes), cut.mean(axis=1), sizes])
    return cv2.warpAffine(bands, transform, size), rows[shown > 0]
