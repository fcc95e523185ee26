"""What the training loop needs to know about a model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from torch import Tensor, nn

from navmatch.core.types import Array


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
    start_from: str | None = None  # an exported model whose weights training goes on from
    # CCAFusion's ablations
    structure_weight: float = 0.7
    intensity_weight: float = 0.7
    feature_aware: bool = True
    feature_enhancing: bool = True
    attention_kind: str = "coordinate"
    # The detector
    size: str = "n"
    sensors: str = "all"
    image_px: int = 640
    encoders: bool = True
    gate: bool = True


class Recipe(Protocol):
    network: nn.Module
    batch_size: int
    learning_rate: float
    kind: str  # how flight must call the exported network
    inputs: dict[str, int]  # planes, by name
    outputs: tuple[str, ...]
    stride: int  # sides are multiples of this

    def sample(self, example: Any, rng: np.random.Generator, /) -> tuple[Array, ...]:
        """One member of a batch, from what the course's examples drew."""

    def loss(self, *batch: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss of a batch, and scores for people."""


class Examples(Protocol):
    def __len__(self) -> int: ...

    def draw(self, rng: np.random.Generator) -> Any: ...


@dataclass(frozen=True)
class Course:
    """A recipe with its data."""

    recipe: Recipe
    training: Examples
    validation: Examples
    digest: str  # of the data
    notes: Mapping[str, str] = field(default_factory=dict)  # that flight needs in the exported model
