"""Layers that several networks share."""

import torch
from torch import Tensor, nn

REDUCTION = 32


def convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2)


def pair_block(inputs: int, middle: int, outputs: int) -> nn.Sequential:
    """A 3 x 3 and a 1 x 1 convolution: the block of FPNFuse and of CCAFusion."""
    return he_initialised(
        nn.Sequential(convolution(inputs, middle), nn.ReLU(), convolution(middle, outputs, 1), nn.ReLU())
    )


def he_initialised(layers: nn.Sequential) -> nn.Sequential:
    for layer in layers:
        if isinstance(layer, nn.Conv2d) and layer.bias is not None:
            nn.init.kaiming_normal_(layer.weight)
            nn.init.zeros_(layer.bias)
    return layers


class SkipDecoder(nn.Module):
    """From the deepest level up: enlarge, join the next level, and convolve. `middle` of None keeps a level's width."""

    def __init__(self, channels: tuple[int, ...], middle: int | None) -> None:
        super().__init__()
        pairs = zip(channels[-2::-1], channels[:0:-1], strict=True)
        self.blocks = nn.ModuleList(pair_block(own + deeper, middle or own, own) for own, deeper in pairs)
        self.output = convolution(channels[0], 1, 1)

    def forward(self, *levels: Tensor) -> Tensor:
        features = levels[-1]
        for level, block in zip(levels[-2::-1], self.blocks, strict=True):
            features = block(torch.cat([level, nn.functional.interpolate(features, scale_factor=2.0)], 1))
        return self.output(features) + 0.5


class PoolingEncoder(nn.Module):
    """Every level of a stack of blocks, with max pooling between them."""

    def __init__(self, *blocks: nn.Module) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(blocks)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        levels: list[Tensor] = []
        for block in self.blocks:
            levels.append(block(nn.functional.max_pool2d(levels[-1], 2) if levels else image - 0.5))
        return tuple(levels)


class CoordinateAttention(nn.Module):
    """Weights on 0..1 from the means of each row and of each column (Hou, Zhou and Feng, 2021)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow = max(8, channels // REDUCTION)
        self.shared = nn.Sequential(convolution(channels, narrow, 1), nn.Hardswish())
        self.rows, self.columns = convolution(narrow, channels, 1), convolution(narrow, channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        rows, columns = (self.shared(features.mean(axis, keepdim=True)) for axis in (3, 2))
        return self.rows(rows).sigmoid() * self.columns(columns).sigmoid()


class ChannelAttention(nn.Module):
    """Squeeze and excitation."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow = max(8, channels // REDUCTION)
        self.excite = nn.Sequential(convolution(channels, narrow, 1), nn.ReLU(), convolution(narrow, channels, 1))

    def forward(self, features: Tensor) -> Tensor:
        return self.excite(features.mean((2, 3), keepdim=True)).sigmoid()


class BlockAttention(ChannelAttention):
    """CBAM: channel weights from the mean and the maximum, then spatial weights from the same across channels."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        self.spatial = convolution(2, 1, 7)

    def forward(self, features: Tensor) -> Tensor:
        pooled = features.mean((2, 3), keepdim=True), features.amax((2, 3), keepdim=True)
        by_channel = (self.excite(pooled[0]) + self.excite(pooled[1])).sigmoid()
        features = features * by_channel
        return (
            by_channel
            * self.spatial(torch.cat([features.mean(1, keepdim=True), features.amax(1, keepdim=True)], 1)).sigmoid()
        )
