"""The fusion autoencoder of Hao, Leng and Li: a ResNet-34 encoder, attention at each level, a dense decoder."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from navmatch.fusion.attention import attend
from navmatch.training.blocks import convolution

BLOCKS = (3, 4, 6, 3)
STRIDE = 32


class Block(nn.Module):
    """ResNet's basic block, under timm's names."""

    def __init__(self, inputs: int, outputs: int, stride: int, residual: bool) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample: nn.Module | None = None
        if residual:
            nn.init.constant_(self.bn2.weight, 0.2)  # start near the identity, which a short training needs
            projection = nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
            self.downsample = nn.Identity() if stride == 1 else nn.Sequential(*projection)

    def forward(self, features: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(features)).relu()))
        return torch.relu(change if self.downsample is None else change + self.downsample(features))


class Stages(nn.ModuleDict):
    """ResNet-34's four stages, at strides 4 to 32."""

    def __init__(self, width: int, residual: bool) -> None:
        super().__init__()
        for index, count in enumerate(BLOCKS):
            outputs = width << index
            first = Block(outputs // 2, outputs, 2, residual) if index else Block(width, width, 1, residual)
            rest = (Block(outputs, outputs, 1, residual) for _ in range(count - 1))
            self[f"layer{index + 1}"] = nn.Sequential(first, *rest)

    def load_resnet34(self, weights: Mapping[str, Tensor]) -> None:
        """Take the stages of a timm ResNet-34. Its stem and classifier are not used."""
        self.load_state_dict({name: value for name, value in weights.items() if name.startswith("layer")})


class Decoder(nn.Module):
    """Restores the image from deep to shallow. Each node sees its own level and every deeper node."""

    def __init__(self, channels: Sequence[int], link: int) -> None:
        super().__init__()
        self.nodes, self.links = nn.ModuleList(), nn.ModuleList()
        for depth, count in enumerate(reversed(channels[1:])):
            self.nodes.append(nn.Sequential(convolution(count + depth * link, 4 * link), nn.ReLU()))
            self.links.append(convolution(4 * link, link, 1))
        top = channels[0]
        self.output = nn.Sequential(
            convolution(top + len(self.links) * link, top), nn.ReLU(), convolution(top, 4), nn.PixelShuffle(2)
        )

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        deeper: list[Tensor] = []
        for level, node, link in zip(reversed(levels[1:]), self.nodes, self.links, strict=True):
            restored = link(node(torch.cat([level, *deeper], 1)))
            deeper = [functional.interpolate(torch.cat([restored, *deeper], 1), scale_factor=2.0)]
        return self.output(torch.cat([levels[0], *deeper], 1)) + 0.5


class FusionNetwork(nn.Module):
    """Two frames in, one out on 0..1. Sides are multiples of 32; the caller pads.

    `sensors` is the number of stems: one treats both frames alike, and two lets each sensor have its own.
    """

    def __init__(self, width: int, planes: int = 1, sensors: int = 1, residual: bool = True) -> None:
        super().__init__()
        top = min(2 * width, 64)
        self.stems = nn.ModuleList(
            nn.Sequential(convolution(planes, top, 6, 2), nn.ReLU(), convolution(top, top), nn.ReLU())
            for _ in range(sensors)
        )
        self.reduce = nn.Sequential(convolution(top, width, 3, 2), nn.BatchNorm2d(width), nn.ReLU())
        self.blend: Callable[[Tensor, Tensor], Tensor] = attend
        self.stages = Stages(width, residual)
        self.decoder = Decoder([top, *(width << index for index in range(len(BLOCKS)))], max(1, width // 2))

    def deepen(self, top: Tensor) -> list[Tensor]:
        levels = [self.reduce(top)]
        for stage in self.stages.values():
            levels.append(stage(levels[-1]))
        return levels[1:]

    def reconstruct(self, image: Tensor) -> Tensor:
        top = self.stems[0](image)
        return self.decoder([top, *self.deepen(top)])

    def forward(self, visible: Tensor, infrared: Tensor) -> Tensor:
        tops = self.stems[0](visible), self.stems[-1](infrared)
        count = visible.shape[0]
        deep = [self.blend(both[:count], both[count:]) for both in self.deepen(torch.cat(tops))]
        return self.decoder([self.blend(*tops), *deep])
