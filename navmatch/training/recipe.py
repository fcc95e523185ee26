"""What the training loop needs to know about a model."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from torch import Tensor, nn

from navmatch.imaging import Array
from navmatch.training.places import Place


@dataclass(frozen=True)
class Settings:
    """All that decides a run. A checkpoint resumes only under the same settings."""

    model: str
    steps: int
    width: int = 16  # at least 8: below that, torch 2.13 crashes in the backward pass on AVX2
    seed: int = 0
    alpha: float = 100.0
    residual: bool = True
    attention: bool = True
    pretrained: bool = False
    # CCAFusion's ablations
    structure_weight: float = 0.7
    intensity_weight: float = 0.7
    feature_aware: bool = True
    feature_enhancing: bool = True
    attention_kind: str = "coordinate"


class Recipe(Protocol):
    network: nn.Module
    batch_size: int
    learning_rate: float
    needs_infrared: bool
    kind: str  # how flight must call the exported network
    inputs: dict[str, int]  # planes, by name
    outputs: tuple[str, ...]
    stride: int  # sides are multiples of this

    def sample(self, place: Place, rng: np.random.Generator) -> tuple[Array, ...]:
        """One example."""

    def loss(self, *batch: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss of a batch, and scores for people."""
