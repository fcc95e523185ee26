"""FPNFuse and its baseline DenseFuse: trained to reconstruct one image, and fused by attention only in use.

Each frame is seen about its own mean, so that attention goes to what stands out in it, not to the brighter frame.
"""

from itertools import pairwise

import numpy as np
import torch
from pytorch_msssim import ssim
from torch import Tensor, nn

from navmatch.core.types import Array
from navmatch.fusion import centred
from navmatch.fusion.attention import attend
from navmatch.io.places import Place
from navmatch.training.blocks import PoolingEncoder, SkipDecoder, convolution, he_initialised, pair_block
from navmatch.training.crops import thermal_pair
from navmatch.training.recipe import Settings

FPN_CHANNELS = (64, 112, 160, 208, 256)
NARROW = 16


def reconstruction_loss(output: Tensor, image: Tensor, weight: float) -> tuple[Tensor, dict[str, Tensor]]:
    with torch.autocast(output.device.type, enabled=False):
        score = ssim(output.float(), image, data_range=1)
        return nn.functional.mse_loss(output.float(), image) + weight * (1 - score), {"ssim": score}


class Autoencoder(nn.Module):
    def __init__(self, encoder: nn.Module, decoder: nn.Module) -> None:
        super().__init__()
        self.encoder, self.decoder = encoder, decoder

    def forward(self, visible: Tensor, infrared: Tensor) -> Tensor:
        return self.decoder(
            *(attend(*pair) for pair in zip(self.encoder(visible), self.encoder(infrared), strict=True))
        )


class DenseEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        sizes = (1, NARROW, 2 * NARROW, 3 * NARROW)
        self.layers = nn.ModuleList(
            he_initialised(nn.Sequential(convolution(size, NARROW), nn.ReLU())) for size in sizes
        )

    def forward(self, image: Tensor) -> tuple[Tensor]:
        features = self.layers[0](image - 0.5)
        for layer in list(self.layers)[1:]:
            features = torch.cat([features, layer(features)], 1)
        return (features,)


class DenseDecoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        hidden = (layer for sizes in pairwise((64, 64, 32, 16)) for layer in (convolution(*sizes), nn.ReLU()))
        self.layers = nn.Sequential(*he_initialised(nn.Sequential(*hidden)), convolution(16, 1))

    def forward(self, *levels: Tensor) -> Tensor:
        return self.layers(levels[0]) + 0.5


class FpnFuse:
    """`fpnfuse`: five scales, with the channels of its paper's Table 1."""

    batch_size, learning_rate = 4, 2e-3
    kind, stride, side_px = centred.KIND, 16, 64
    outputs: tuple[str, ...] = ("fused",)

    def __init__(self, settings: Settings) -> None:
        self.network: nn.Module
        self.network = self._autoencoder = self.build()
        self.inputs = {"visible": 1, "infrared": 1}
        self._alpha = settings.alpha

    @staticmethod
    def build() -> Autoencoder:
        first = nn.Sequential(convolution(1, NARROW), nn.ReLU(), pair_block(NARROW, NARROW, FPN_CHANNELS[0]))
        rest = (pair_block(inputs, NARROW, outputs) for inputs, outputs in pairwise(FPN_CHANNELS))
        return Autoencoder(PoolingEncoder(he_initialised(first), *rest), SkipDecoder(FPN_CHANNELS, NARROW))

    def sample(self, place: Place, rng: np.random.Generator) -> tuple[Array, ...]:
        """A crop, and what takes the mean of a whole frame around it to mid-grey."""
        image = thermal_pair(place, self.side_px, rng)[int(rng.random() < 0.35)]
        return image, np.full((1, 1, 1), 0.5 - np.clip(rng.normal(image.mean(), 0.15), 0, 1))

    def loss(self, *batch: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        image, lift = batch
        output = self._autoencoder.decoder(*self._autoencoder.encoder(image + lift))
        return reconstruction_loss(output - lift, image, self._alpha)


class DenseFuse(FpnFuse):
    """`densefuse` (Li and Wu, 2019): one scale."""

    stride, side_px = 1, 48

    @staticmethod
    def build() -> Autoencoder:
        return Autoencoder(DenseEncoder(), DenseDecoder())
