"""CCAFusion: two encoders, joined at each of four levels by cross-modal coordinate attention."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from navmatch.core.types import Array
from navmatch.fusion import centred
from navmatch.io.places import Place
from navmatch.training import blocks
from navmatch.training.crops import thermal_pair
from navmatch.training.recipe import Settings

SIDE_PX = 64
ATTENTIONS = {"coordinate": blocks.CoordinateAttention, "se": blocks.ChannelAttention, "cbam": blocks.BlockAttention}
SOBEL = torch.tensor([[-1.0, 0, 1], [-2, 0, 2], [-1, 0, 1]])


class CrossModalFusion(nn.Module):
    """The feature-aware module trades features between the sensors; the feature-enhancing one adds to each."""

    def __init__(self, channels: int, settings: Settings) -> None:
        super().__init__()
        self.attentions = nn.ModuleList(ATTENTIONS[settings.attention_kind](channels) for _ in range(2))
        self.merge = blocks.convolution(2 * channels, channels, 1)
        self._aware, self._enhancing = settings.feature_aware, settings.feature_enhancing

    def forward(self, visible: Tensor, infrared: Tensor) -> Tensor:
        ours, theirs = self.attentions[0](visible), self.attentions[1](infrared)
        lead = visible - infrared
        sides = (infrared + lead * ours, visible - lead * theirs) if self._aware else (visible, infrared)
        if self._enhancing:
            shared = (ours + theirs).softmax(1)
            sides = sides[0] + visible * shared, sides[1] + infrared * shared
        return self.merge(torch.cat(sides, 1)).relu()


class CcaNetwork(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        channels = tuple(settings.width << level for level in range(4))
        self.encoders = nn.ModuleList(
            blocks.PoolingEncoder(*(blocks.pair_block(a, b, b) for a, b in pairwise((1, *channels)))) for _ in range(2)
        )
        self.fusions = nn.ModuleList(CrossModalFusion(count, settings) for count in channels)
        self.decoder = blocks.SkipDecoder(channels, None)

    def forward(self, visible: Tensor, infrared: Tensor) -> Tensor:
        levels = zip(self.fusions, self.encoders[0](visible), self.encoders[1](infrared), strict=True)
        return self.decoder(*(fusion(ours, theirs) for fusion, ours, theirs in levels))


def base_loss(fused: Tensor, visible: Tensor, infrared: Tensor) -> Tensor:
    """The root mean square of the KL divergences between the images' softmaxes."""
    ours, *theirs = (image.flatten(1).log_softmax(1) for image in (fused, visible, infrared))
    divergences = torch.stack([(ours.exp() * (ours - each)).sum(1) for each in theirs])
    return (divergences.square().mean(0) + 1e-12).sqrt().mean()


def gradient(image: Tensor) -> Tensor:
    return functional.conv2d(image, torch.stack([SOBEL, SOBEL.T])[:, None].to(image)).abs().sum(1)


class CcaFusion:
    """`ccafusion`: base + 0.7 structure + 0.7 intensity, on visible frames with simulated thermal partners."""

    batch_size, learning_rate = 6, 2e-3
    kind, stride = centred.KIND, 8
    outputs: tuple[str, ...] = ("fused",)

    def __init__(self, settings: Settings) -> None:
        self.network: nn.Module = CcaNetwork(settings)
        self.inputs = {"visible": 1, "infrared": 1}
        self._weights = settings.structure_weight, settings.intensity_weight

    def sample(self, place: Place, rng: np.random.Generator) -> tuple[Array, ...]:
        return thermal_pair(place, SIDE_PX, rng)

    def loss(self, *batch: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        fused = self.network(*batch).float()
        with torch.autocast(fused.device.type, enabled=False):
            terms = {
                "base": base_loss(fused, *batch),
                "structure": functional.l1_loss(gradient(fused), torch.maximum(gradient(batch[0]), gradient(batch[1]))),
                "intensity": functional.l1_loss(fused, torch.maximum(batch[0], batch[1])),
            }
        return terms["base"] + self._weights[0] * terms["structure"] + self._weights[1] * terms["intensity"], terms
