"""The dense matcher's features, trained so that a block of a frame correlates best with its own place on the map."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from navmatch.core.types import Array
from navmatch.imagery.pixels import contrast_planes
from navmatch.io.places import Place
from navmatch.training import sensors
from navmatch.training.blocks import convolution
from navmatch.training.crops import Pyramids
from navmatch.training.recipe import Settings
from navmatch.training.sensors import Rng
from navmatch.training.views import frame_and_map

CHANNELS = 16
OFFSET_WEIGHT = 3.0
COARSE_STRIDE, FINE_STRIDE = 8, 4
MASKED_FRAMES, MASKED_MAPS = 0.3, 0.1  # shares that lack a corner, a side or some holes


class FeatureNetwork(nn.Module):
    """Contrast planes to features at strides 8 and 4. A feature's length, below 1, is its confidence."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # A slope of -1 is the absolute value, so the network starts blind to polarity; a bias can bring it back.
        first = convolution(2, 2 * width, 5, 2)
        self.stem = nn.Sequential(first, nn.LeakyReLU(-1.0), convolution(2 * width, 3 * width, 3, 2))
        self.middle = nn.ModuleList(convolution(3 * width, 3 * width) for _ in range(2))
        self.reduce = convolution(3 * width, 4 * width, 3, 2)
        self.deep = nn.ModuleList(convolution(4 * width, 4 * width) for _ in range(2))
        self.fine = convolution(3 * width, CHANNELS)
        self.coarse = convolution(4 * width, CHANNELS, 1)
        self.log_sharpness = nn.Parameter(torch.full((3,), 3.0))  # of each of the loss's softmaxes

    def forward(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        middle = self._through(self.middle, self.stem(planes).relu())
        deep = self._through(self.deep, self.reduce(middle).relu())
        return self._bounded(self.coarse(deep)), self._bounded(self.fine(middle))

    @staticmethod
    def _through(layers: nn.ModuleList, features: Tensor) -> Tensor:
        for layer in layers:
            features = (features + layer(features)).relu()
        return features

    @staticmethod
    def _bounded(features: Tensor) -> Tensor:
        features = features.float()
        return features / (1 + (features * features).sum(1, keepdim=True)).sqrt()


@dataclass(frozen=True)
class Task:
    """Find square blocks of a frame's features on the map."""

    stride: int
    block_cells: int
    among_all_maps: bool  # of the batch; otherwise on the frame's own map alone


SMALL_BLOCKS = Task(COARSE_STRIDE, 4, among_all_maps=True)
LARGE_BLOCKS = Task(COARSE_STRIDE, 6, among_all_maps=True)
FINE_BLOCKS = Task(FINE_STRIDE, 6, among_all_maps=False)


def block_loss(
    task: Task, frames: Tensor, maps: Tensor, map_from_frame: Tensor, sharpness: Tensor
) -> tuple[Tensor, Tensor]:
    """Cross-entropy of each block's position on its map, and how often the best position is the true one."""
    own, everywhere = _block_scores(task, frames, maps, sharpness)
    labels = _labels(task, frames.shape[-1], maps.shape[-1], map_from_frame)
    on_map = labels.sum(2) > 0.999
    losses = everywhere.logsumexp(2) - (labels * own).sum(2)
    best_true = own.masked_fill(labels == 0, -torch.inf).amax(2)
    found = best_true >= everywhere.amax(2) - 1e-2
    return losses[on_map].mean(), found[on_map].float().mean()


def _block_scores(task: Task, frames: Tensor, maps: Tensor, sharpness: Tensor) -> tuple[Tensor, Tensor]:
    """Frames x blocks x positions: on each frame's own map, and on all the maps that compete."""
    count, side = len(frames), task.block_cells
    blocks = frames.unfold(2, side, side).unfold(3, side, side)
    kernels = blocks.permute(0, 2, 3, 1, 4, 5).flatten(0, 2) * (sharpness / side**2)
    if not task.among_all_maps:
        pairs = zip(maps, kernels.chunk(count), strict=True)
        own = torch.stack([functional.conv2d(ground, kernel).flatten(1) for ground, kernel in pairs]).float()
        return own, own
    # Maps x frames x blocks x positions.
    scores = functional.conv2d(maps, kernels).float().reshape(count, count, len(kernels) // count, -1)
    return scores.diagonal().permute(2, 0, 1), scores.permute(1, 2, 0, 3).flatten(2)


def _labels(task: Task, frame_cells: int, map_cells: int, map_from_frame: Tensor) -> Tensor:
    """Frames x blocks x positions: each block's true place, shared among the four positions around it."""
    side, device = task.block_cells, map_from_frame.device
    middle = (side - 1) / 2
    steps_px = (torch.arange(frame_cells // side, device=device) * side + middle) * task.stride
    centres_px = torch.cartesian_prod(steps_px, steps_px).flip(1)
    # Not a matrix product, which would run in bfloat16.
    turned_px = (centres_px[None, :, None] * map_from_frame[:, None, :2, :2]).sum(3)
    truth = (turned_px + map_from_frame[:, None, :2, 2]) / task.stride - middle
    positions = torch.arange(map_cells - side + 1, device=device)
    nearness = (1 - (truth[..., None] - positions).abs()).clamp(min=0)
    return (nearness[:, :, 1, :, None] * nearness[:, :, 0, None, :]).flatten(2)


def _planes(image: Array, masked_share: float, rng: Rng) -> Array:
    valid = sensors.coverage(image.shape, rng) if rng.random() < masked_share else None
    return contrast_planes(image, valid)


class DenseFeatures:
    """`dense`: `views` makes the frames and their maps."""

    batch_size = 16
    learning_rate = 2e-3
    kind = "dense-features"
    stride = COARSE_STRIDE
    outputs: tuple[str, ...] = ("coarse", "fine")

    def __init__(self, settings: Settings) -> None:
        self.network: nn.Module
        self.network = self._features = FeatureNetwork(settings.width)
        self.inputs = {"planes": 2}
        self._pyramids = Pyramids()

    def sample(self, place: Place, rng: Rng) -> tuple[Array, ...]:
        pair = frame_and_map(place, self._pyramids, rng)
        frame = _planes(pair.frame, MASKED_FRAMES, rng)
        ground = _planes(pair.map, MASKED_MAPS, rng)
        return frame, ground, pair.map_from_frame.astype(np.float32)

    def loss(self, *batch: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        frames, maps, poses = batch
        frame_coarse, frame_fine = self.network(frames)
        map_coarse, map_fine = self.network(maps)
        sharpness = self._features.log_sharpness.exp()
        small, small_found = block_loss(SMALL_BLOCKS, frame_coarse, map_coarse, poses, sharpness[0])
        large, large_found = block_loss(LARGE_BLOCKS, frame_coarse, map_coarse, poses, 2 * sharpness[1])
        fine, fine_found = block_loss(FINE_BLOCKS, frame_fine, map_fine, poses, sharpness[2])
        # A softmax is blind to a constant, but a search is not: masks and the map's edge count as zero.
        means = [features.mean((2, 3)) for features in (frame_coarse, frame_fine, map_coarse, map_fine)]
        offset = torch.stack([mean.square().sum(1).mean() for mean in means]).sum()
        scores = {"found_32px": small_found, "found_48px": large_found, "found_fine": fine_found, "offset": offset}
        return (small + large) / 2 + fine + OFFSET_WEIGHT * offset, scores
