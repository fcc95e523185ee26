"""The two ways to train the fusion network: to reconstruct, as in the paper, and to look like the map."""

from functools import partial

import numpy as np
import torch
from pytorch_msssim import ms_ssim, ssim
from torch import Tensor, nn

from navmatch.core.errors import InputError
from navmatch.core.geometry import shift
from navmatch.core.types import Array
from navmatch.fusion.attention import SOFTMAX_SHARPNESS, add, attend
from navmatch.imagery.pixels import contrast_planes, grey, map_look
from navmatch.io.places import Place
from navmatch.models.pretrained import pretrained_weights
from navmatch.training import sensors
from navmatch.training.crops import cut, random_view
from navmatch.training.fusion_network import STRIDE, FusionNetwork
from navmatch.training.recipe import Settings
from navmatch.training.sensors import Rng

SIDE_PX = 128
SCALE_WEIGHTS = [0.3, 0.4, 0.3]  # MS-SSIM's two coarsest scales do not fit in a crop
LIGHTS = {
    sensors.daylight: 0.2, sensors.darkness: 0.4, sensors.haze: 0.31,
    sensors.glare: 0.03, sensors.smear: 0.03, sensors.dead: 0.03,
}  # fmt: skip
PRETRAINED = "timm/resnet34.a1_in1k"


def paper_loss(output: Tensor, target: Tensor, alpha: float) -> tuple[Tensor, dict[str, Tensor]]:
    """MSE + alpha (1 - MS-SSIM)."""
    with torch.autocast(output.device.type, enabled=False):
        output = output.float()
        structure = ms_ssim(output, target, data_range=1, win_size=7, weights=SCALE_WEIGHTS)
        scores = {} if output.requires_grad else {"ssim": ssim(output.clamp(0, 1), target, data_range=1)}
        return nn.functional.mse_loss(output, target) + alpha * (1 - structure), scores


def build(settings: Settings, planes: int, stems: int, sharpness: int = SOFTMAX_SHARPNESS) -> FusionNetwork:
    network = FusionNetwork(settings.width, planes, stems, settings.residual)
    network.blend = partial(attend, sharpness=sharpness) if settings.attention else add
    if settings.pretrained:
        if settings.width != 64:
            raise InputError(f"--pretrained: {PRETRAINED} fits --width 64 only")
        network.stages.load_resnet34(
            {name: torch.from_numpy(value) for name, value in pretrained_weights(PRETRAINED, "--pretrained").items()}
        )
    return network


def view_of(place: Place, rng: Rng) -> Array:
    zoom_out = 1 if rng.random() < 0.6 else sensors.log_uniform(rng, 0.75, 1.6)
    return random_view(place.dates[0].shape, SIDE_PX, zoom_out, rng)


class Reconstruction:
    """`resnet34`: one image in, the same image out. Attention comes in only when two are fused."""

    batch_size, learning_rate = 6, 2e-3
    kind, stride = "fusion-grey", STRIDE
    outputs: tuple[str, ...] = ("fused",)

    def __init__(self, settings: Settings) -> None:
        self.network: nn.Module
        self.network = self._autoencoder = build(settings, planes=1, stems=1)
        self.inputs = {"visible": 1, "infrared": 1}
        self._alpha = settings.alpha

    def sample(self, place: Place, rng: Rng) -> tuple[Array, ...]:
        bands = cut(place.dates[rng.integers(len(place.dates))], view_of(place, rng), SIDE_PX)
        image = sensors.visible(bands, rng) if rng.random() < 0.6 else bands[..., 3]
        return (sensors.exposed(1 - image if rng.random() < 0.2 else image, rng)[None],)

    def loss(self, *batch: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        return paper_loss(self._autoencoder.reconstruct(batch[0]), batch[0], self._alpha)


class Navigation:
    """`resnet34-nav`: a degraded pair in, through the attention, and the clean visible image out."""

    batch_size, learning_rate = 6, 2e-3
    kind, stride = "fusion-contrast", STRIDE
    outputs: tuple[str, ...] = ("fused",)

    def __init__(self, settings: Settings) -> None:
        self.network: nn.Module = build(settings, planes=2, stems=2, sharpness=1)  # it learns its own shares
        self.inputs = {"visible": 2, "infrared": 2}
        self._alpha = settings.alpha

    def sample(self, place: Place, rng: Rng) -> tuple[Array, ...]:
        view = view_of(place, rng)
        date, other_date = (place.dates[index] for index in rng.integers(len(place.dates), size=2))
        bands = cut(date, view, SIDE_PX)
        light = list(LIGHTS)[rng.choice(len(LIGHTS), p=list(LIGHTS.values()))]
        misaligned = cut(date, view @ shift(*rng.normal(0, 1.2, 2)), SIDE_PX) if rng.random() < 0.05 else bands
        poor = rng.random() < (0.75 if light is sensors.haze else 0.08)
        frames = light(sensors.visible(bands, rng), rng), self._infrared(misaligned, poor, rng)
        target = cut(other_date, view, SIDE_PX) if rng.random() < 0.03 else bands
        return *(contrast_planes(frame) for frame in frames), map_look(grey(target[..., :3]))[None]

    @staticmethod
    def _infrared(bands: Array, poor: bool, rng: Rng) -> Array:
        chance = rng.random()
        if chance < 0.03:
            return sensors.dead(bands[..., 3], rng)
        band = (
            sensors.other_band(bands, rng) if chance < 0.07 else 1 - bands[..., 3] if chance < 0.13 else bands[..., 3]
        )
        return sensors.infrared(np.ascontiguousarray(band), rng, poor)

    def loss(self, *batch: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        return paper_loss(self.network(*batch[:2]), batch[2], self._alpha)
