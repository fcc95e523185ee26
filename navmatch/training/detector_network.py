"""The detector of Sun, Hou, Yang, Ma and Fan: an encoder for each sensor and a gate, as a YOLO's first layer."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from navmatch.detection.design import ANCHORS, PLANES
from navmatch.training.blocks import CoordinateAttention, convolution

WIDTHS = {"n": 16, "s": 32}  # of the first layer; each later stage doubles it
DEPTHS = (1, 2, 3, 1)
SIMAM_LAMBDA = 1e-4
RARE_LOGIT = -5.0  # few cells hold an object, and training starts from that


def unit(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.SiLU())


def local_maximum(features: Tensor, side: int = 3) -> Tensor:
    return functional.max_pool2d(features, side, 1, side // 2)


def simam(features: Tensor) -> Tensor:
    """Weights on 0..1, with no parameters, from how far each value lies from its channel's mean (Yang et al., 2021)."""
    distance = (features - features.mean((2, 3), keepdim=True)).square()
    return (distance * (0.25 / (distance.mean((2, 3), keepdim=True) + SIMAM_LAMBDA)) + 0.5).sigmoid()


class Encoder(nn.Module):
    """A strided convolution, the mini residual and attention. The visible one has the wider residual."""

    def __init__(self, sensor: str, planes: int, channels: int) -> None:
        super().__init__()
        self.stem = unit(planes, channels, 6, 2)
        self.residual = nn.Sequential(
            unit(channels, channels), unit(channels, channels, 3 if sensor == "visible" else 1)
        )
        self.attention = CoordinateAttention(channels) if sensor == "visible" else simam

    def forward(self, image: Tensor) -> Tensor:
        features = self.stem(image)
        features = features + self.residual(local_maximum(features))
        return features * self.attention(features)


class Gate(nn.Module):
    """A softmax between the sensors weighs their features. Each also skips it, so that neither is ever lost."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.votes = convolution(2 * channels, 2, 1)

    def forward(self, visible: Tensor, infrared: Tensor) -> Tensor:
        both = torch.cat([visible, infrared], 1)
        votes = self.votes(both)
        share = (votes[:, :1] * visible - votes[:, 1:] * infrared).sigmoid()  # the softmax of two
        return torch.cat([infrared + share * (visible - infrared), local_maximum(both)], 1)


class CrossStage(nn.Module):
    """Half of the channels go through bottlenecks and half go round them (Wang et al., 2020)."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1, residual: bool = False) -> None:
        super().__init__()
        half, self._residual = outputs // 2, residual
        self.through, self.round, self.join = unit(inputs, half), unit(inputs, half), unit(outputs, outputs)
        self.bottlenecks = nn.ModuleList(nn.Sequential(unit(half, half), unit(half, half, 3)) for _ in range(depth))

    def forward(self, features: Tensor) -> Tensor:
        deep = self.through(features)
        for bottleneck in self.bottlenecks:
            deep = deep + bottleneck(deep) if self._residual else bottleneck(deep)
        return self.join(torch.cat([deep, self.round(features)], 1))


class PoolingPyramid(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.narrow, self.join = unit(channels, channels // 2), unit(2 * channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        pooled = [self.narrow(features)]
        for _ in range(3):
            pooled.append(local_maximum(pooled[-1], 5))
        return self.join(torch.cat(pooled, 1))


class Neck(nn.Module):
    """Carries what things are from the deepest level up, and where they are back down (Liu et al., 2018)."""

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        steps = list(pairwise(channels))
        self.narrow = nn.ModuleList(unit(deep, own) for own, deep in reversed(steps))
        self.up = nn.ModuleList(CrossStage(2 * own, own) for own, _ in reversed(steps))
        self.shrink = nn.ModuleList(unit(own, own, 3, 2) for own, _ in steps)
        self.down = nn.ModuleList(CrossStage(2 * own, deep) for own, deep in steps)

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        features, waiting = levels[-1], []
        for level, narrow, up in zip(levels[-2::-1], self.narrow, self.up, strict=True):
            waiting.append(narrow(features))
            features = up(torch.cat([functional.interpolate(waiting[-1], scale_factor=2.0), level], 1))
        outputs = [features]
        for shrink, down in zip(self.shrink, self.down, strict=True):
            outputs.append(down(torch.cat([shrink(outputs[-1]), waiting.pop()], 1)))
        return outputs


class DetectorNetwork(nn.Module):
    """A frame from each sensor in. Out, at strides 8, 16 and 32 and for each anchor: a box, an object, the classes."""

    def __init__(self, size: str, sensors: Sequence[str], classes: int, encoders: bool, gate: bool) -> None:
        super().__init__()
        width, self.planes = WIDTHS[size], {name: PLANES[name].stop - PLANES[name].start for name in sensors}
        each = width // len(sensors)  # sharing the first layer's width keeps a pair almost as quick as one frame
        self.encoders = nn.ModuleList(
            Encoder(name, planes, each) if encoders else unit(planes, each, 6, 2)
            for name, planes in self.planes.items()
        )
        self.gate = Gate(each) if gate and len(sensors) == 2 else None
        channels = [3 * each if self.gate else width, *(width << level for level in range(1, 5))]
        self.stages = nn.ModuleList(
            nn.Sequential(unit(inputs, outputs, 3, 2), CrossStage(outputs, outputs, depth, residual=True))
            for (inputs, outputs), depth in zip(pairwise(channels), DEPTHS, strict=True)
        )
        self.pyramid, self.neck = PoolingPyramid(channels[-1]), Neck(channels[2:])
        heads = [convolution(count, ANCHORS * (5 + classes), 1) for count in channels[2:]]
        for head in heads:
            assert head.bias is not None
            head.bias.data.view(ANCHORS, -1)[:, 4] = RARE_LOGIT
        self.heads = nn.ModuleList(heads)

    def forward(self, *frames: Tensor) -> tuple[Tensor, ...]:
        encoded = [encoder(frame) for encoder, frame in zip(self.encoders, frames, strict=True)]
        levels = [self.gate(*encoded) if self.gate else torch.cat(encoded, 1)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        outputs = self.neck([*levels[2:-1], self.pyramid(levels[-1])])
        return tuple(head(features) for head, features in zip(self.heads, outputs, strict=True))
