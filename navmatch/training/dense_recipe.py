"""The dense matcher's features, trained so that a block of a frame correlates best with its own place on the map."""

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
MASKED_FRAMES, MASKED_MAPS = 0.3, 0.1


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
        self.fine, self.coarse = convolution(3 * width, CHANNELS), convolution(4 * width, CHANNELS, 1)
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


def block_loss(
    frames: Tensor, maps: Tensor, map_from_frame: Tensor, stride: int, block: int, sharpness: Tensor, rivals: bool
) -> tuple[Tensor, Tensor]:
    """Cross-entropy of each block's position on its map, and how often the best position is the true one.

    With `rivals`, every other map of the batch competes too.
    """
    count, across, positions = len(frames), frames.shape[-1] // block, maps.shape[-1] - block + 1
    kernels = frames.unfold(2, block, block).unfold(3, block, block).permute(0, 2, 3, 1, 4, 5).flatten(0, 2)
    kernels = kernels * (sharpness / block**2)
    if rivals:
        scores = functional.conv2d(maps, kernels).float().reshape(count, count, across**2, -1)
        own, everywhere = scores.diagonal().permute(2, 0, 1), scores.permute(1, 2, 0, 3).flatten(2)
    else:
        own = everywhere = torch.stack(
            [functional.conv2d(*pair).flatten(1) for pair in zip(maps, kernels.chunk(count), strict=True)]
        ).float()

    middle = (block - 1) / 2
    steps = (torch.arange(across, device=frames.device) * block + middle) * stride
    centres = torch.cartesian_prod(steps, steps).flip(1)
    truth = (
        (centres[None, :, None] * map_from_frame[:, None, :2, :2]).sum(3) + map_from_frame[:, None, :2, 2]
    ) / stride - middle
    nearness = (1 - (truth[..., None] - torch.arange(positions, device=frames.device)).abs()).clamp(min=0)
    label = (nearness[:, :, 1, :, None] * nearness[:, :, 0, None, :]).flatten(2)
    on_map = label.sum(2) > 0.999
    losses = everywhere.logsumexp(2) - (label * own).sum(2)
    found = own.masked_fill(label == 0, -torch.inf).amax(2) >= everywhere.amax(2) - 1e-2
    return losses[on_map].mean(), found[on_map].float().mean()


def _planes(image: Array, masked_share: float, rng: Rng) -> Array:
    valid = sensors.coverage(image.shape, rng) if rng.random() < masked_share else None
    return contrast_planes(image, valid)


class DenseFeatures:
    """`dense`: the frame comes mostly from another date, through any of several simulated sensors."""

    batch_size, learning_rate = 16, 2e-3
    kind, stride = "dense-features", COARSE_STRIDE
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
        (frame_coarse, frame_fine), (map_coarse, map_fine) = self.network(batch[0]), self.network(batch[1])
        sharpness = self._features.log_sharpness.exp()
        small, small_found = block_loss(frame_coarse, map_coarse, batch[2], COARSE_STRIDE, 4, sharpness[0], True)
        large, large_found = block_loss(frame_coarse, map_coarse, batch[2], COARSE_STRIDE, 6, 2 * sharpness[1], True)
        fine, fine_found = block_loss(frame_fine, map_fine, batch[2], FINE_STRIDE, 6, sharpness[2], False)
        scores = {"found_32px": small_found, "found_48px": large_found, "found_fine": fine_found}
        # A softmax is blind to a constant, but a search is not: masks and the map's edge count as zero.
        offset = sum(
            each.mean((2, 3)).square().sum(1).mean() for each in (frame_coarse, frame_fine, map_coarse, map_fine)
        )
        return (small + large) / 2 + fine + OFFSET_WEIGHT * offset, scores | {"offset": torch.as_tensor(offset)}
