"""The multi-focus encoder: trained as an autoencoder, and exported with the Laplacian of its features."""

import numpy as np
import torch
from torch import Tensor, nn

from navmatch.core.types import Array
from navmatch.fusion.multifocus import KIND
from navmatch.io.places import Place
from navmatch.models.pretrained import IMAGENET_DEVIATION, pretrained_weights
from navmatch.training import sensors
from navmatch.training.autoencoders import reconstruction_loss
from navmatch.training.blocks import ChannelAttention, convolution
from navmatch.training.crops import thermal_pair
from navmatch.training.recipe import Settings

PRETRAINED, FIRST_LAYER = "timm/resnet18.a1_in1k", "conv1.weight"
SIDE_PX, SSIM_WEIGHT = 48, 10.0


class DualAttention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.convolution, self.by_channel = convolution(channels, channels), ChannelAttention(channels)
        self.by_pixel = nn.Sequential(convolution(channels, 8, 1), nn.ReLU(), convolution(8, 1, 1), nn.Sigmoid())

    def forward(self, features: Tensor) -> Tensor:
        change = self.convolution(features).relu()
        change = change * self.by_channel(change)
        return features + change * self.by_pixel(change)


class FocusNetwork(nn.Module):
    def __init__(self, first_layer: Tensor, channels: int) -> None:
        super().__init__()
        first = nn.Conv2d(
            1, len(first_layer), first_layer.shape[-1], padding="same", padding_mode="reflect", bias=False
        )
        first.weight = nn.Parameter(first_layer, requires_grad=False)
        narrowed = convolution(len(first_layer), channels, 1)
        self.encoder = nn.Sequential(first, nn.ReLU(), narrowed, DualAttention(channels), DualAttention(channels))
        self.decoder = nn.Sequential(convolution(channels, channels // 2), nn.ReLU(), convolution(channels // 2, 1))
        second = torch.tensor([[0.0, 0, 0], [-1, 2, -1], [0, 0, 0]])
        self.differences: Tensor
        self.register_buffer("differences", torch.stack([second, second.T])[:, None, None].repeat(1, channels, 1, 1, 1))

    def forward(self, image: Tensor) -> Tensor:
        """The modified Laplacian, summed over channels. The border, where padding would pass as an edge, is zero."""
        features = self.encoder(image - 0.5)
        across, down = (
            nn.functional.conv2d(features, each, groups=len(each)).abs().sum(1, keepdim=True)
            for each in self.differences
        )
        return nn.functional.pad((across + down)[..., 2:-2, 2:-2], (3, 3, 3, 3))


class MultiFocus:
    """`multifocus`. Its first layer is an ImageNet network's, summed over the colours, and frozen."""

    batch_size, learning_rate = 6, 2e-3
    kind, stride = KIND, 8
    outputs: tuple[str, ...] = ("laplacian",)

    def __init__(self, settings: Settings) -> None:
        colours = pretrained_weights(PRETRAINED, "multifocus")[FIRST_LAYER] / np.reshape(IMAGENET_DEVIATION, (3, 1, 1))
        grey = colours.sum(axis=1, keepdims=True)
        first_layer = torch.from_numpy(4 * grey / np.linalg.norm(grey.reshape(len(grey), -1), axis=1).mean()).float()
        self.network: nn.Module
        self.network = self._focus = FocusNetwork(first_layer, 2 * settings.width)
        self.inputs = {"image": 1}

    def sample(self, place: Place, rng: np.random.Generator) -> tuple[Array, ...]:
        image = thermal_pair(place, SIDE_PX, rng)[0][0]
        return ((sensors.blur(image, rng.uniform(0.5, 3)) if rng.random() < 0.3 else image)[None],)

    def loss(self, *batch: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        return reconstruction_loss(
            self._focus.decoder(self._focus.encoder(batch[0] - 0.5)) + 0.5, batch[0], SSIM_WEIGHT
        )
