"""DeepFuse (Prabhakar, Srikar and Babu, 2017): tied encoders, addition, and a loss that needs no target."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from navmatch.core.types import Array
from navmatch.io.places import Place
from navmatch.training.blocks import convolution
from navmatch.training.crops import thermal_pair
from navmatch.training.recipe import Settings

SIDE_PX, WINDOW_PX = 56, 8


class DeepFuseNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(convolution(1, 16, 5), nn.ReLU(), convolution(16, 32, 7), nn.ReLU())
        self.decoder = nn.Sequential(
            convolution(32, 32, 7), nn.ReLU(), convolution(32, 16, 5), nn.ReLU(), convolution(16, 1, 5)
        )

    def forward(self, visible: Tensor, infrared: Tensor) -> Tensor:
        return self.decoder(self.encoder(visible - 0.5) + self.encoder(infrared - 0.5)) + 0.5


def mef_ssim(first: Tensor, second: Tensor, fused: Tensor) -> Tensor:
    """SSIM's structure term, against a patch with the greater contrast of the two and a blend of their structures."""

    def covariance(a: Tensor, b: Tensor) -> Tensor:
        means = [functional.avg_pool2d(each, WINDOW_PX, 2) for each in (a * b, a, b)]
        return means[0] - means[1] * means[2]

    ours, theirs = (covariance(each, each).clamp(min=0) + 1e-6 for each in (first, second))
    a, b = ours / (ours + theirs), theirs / (ours + theirs)
    contrast = torch.maximum(ours, theirs)
    gain = (contrast / (a * a * ours + b * b * theirs + 2 * a * b * covariance(first, second) + 1e-5)).sqrt()
    shared = gain * (a * covariance(first, fused) + b * covariance(second, fused))
    return ((2 * shared + 0.03**2) / (contrast + covariance(fused, fused) + 0.03**2)).mean()


class DeepFuse:
    """`deepfuse`. MEF-SSIM says nothing of brightness, so a small term holds that at the mean of the two."""

    batch_size, learning_rate = 4, 1e-3
    kind, stride = "fusion-grey", 1
    outputs: tuple[str, ...] = ("fused",)

    def __init__(self, settings: Settings) -> None:
        self.network: nn.Module = DeepFuseNetwork()
        self.inputs = {"visible": 1, "infrared": 1}

    def sample(self, place: Place, rng: np.random.Generator) -> tuple[Array, ...]:
        return thermal_pair(place, SIDE_PX, rng)

    def loss(self, *batch: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        fused = self.network(*batch).float()
        with torch.autocast(fused.device.type, enabled=False):
            score = mef_ssim(batch[0], batch[1], fused)
            brightness = functional.avg_pool2d(fused - (batch[0] + batch[1]) / 2, WINDOW_PX).square().mean()
        return 1 - score + 10 * brightness, {"mef_ssim": score}
