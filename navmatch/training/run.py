"""The training loop. Each batch follows from the seed and the step alone, so a resumed run is the same run."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from navmatch.core.errors import InputError
from navmatch.io.output import replacing
from navmatch.io.text import check_file
from navmatch.training.autoencoders import DenseFuse, FpnFuse
from navmatch.training.ccafusion import CcaFusion
from navmatch.training.deepfuse import DeepFuse
from navmatch.training.dense_recipe import DenseFeatures
from navmatch.training.detector_recipe import detector_course
from navmatch.training.export import load_weights
from navmatch.training.fusion_recipes import Navigation, Reconstruction
from navmatch.training.multifocus import MultiFocus
from navmatch.training.optimiser import Optimiser, schedule
from navmatch.training.places import on_places
from navmatch.training.recipe import Course, Examples, Settings

COURSES: dict[str, Callable[[Path, Settings], Course]] = {
    "resnet34": on_places(Reconstruction),
    "resnet34-nav": on_places(Navigation, needs_infrared=True),
    "dense": on_places(DenseFeatures, uses_radar=True),
    "deepfuse": on_places(DeepFuse),
    "ccafusion": on_places(CcaFusion, needs_infrared=True),
    "fpnfuse": on_places(FpnFuse),
    "densefuse": on_places(DenseFuse),
    "multifocus": on_places(MultiFocus),
    "detector": detector_course,
}
VALIDATION_BATCHES = 12


class Run:
    def __init__(self, folder: Path, settings: Settings) -> None:
        self.settings = settings
        self.step = 0
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(settings.seed)
            self.course = COURSES[settings.model](folder, settings)
        self.recipe = self.course.recipe
        if settings.start_from:
            load_weights(self.recipe.network, Path(settings.start_from))
        self._identity = asdict(settings) | {"imagery": self.course.digest[:16]}
        del self._identity["attention"]  # which acts only at inference
        self._optimiser = Optimiser(self.recipe.network.to(self.device))
        self._bfloat16 = supports_bfloat16(self.device)

    def steps(self) -> Iterator[float]:
        """Train to the last step, yielding each loss."""
        while self.step < self.settings.steps:
            self.recipe.network.train()
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self._bfloat16):
                loss, _ = self.recipe.loss(*self._batch(self.course.training, self.step))
            self._optimiser.step(loss, self.recipe.learning_rate * schedule(self.step, self.settings.steps))
            self.step += 1
            yield loss.item()

    def validate(self, batches: int = VALIDATION_BATCHES) -> dict[str, float]:
        """The mean loss and scores on the examples that training never sees."""
        self.recipe.network.eval()
        with torch.no_grad():
            results = [self.recipe.loss(*self._batch(self.course.validation, index)) for index in range(batches)]
        rows = [{"loss": loss, **scores} for loss, scores in results]
        return {name: round(float(np.mean([row[name].item() for row in rows])), 4) for name in rows[0]}

    def save(self, path: Path) -> None:
        parts = {"network": self.recipe.network.state_dict(), "optimiser": self._optimiser.tensors()}
        tensors = {f"{part}/{name}": v.contiguous() for part, values in parts.items() for name, v in values.items()}
        with replacing(path) as partial:
            partial.write_bytes(save(tensors, {"run": json.dumps(self._identity), "step": str(self.step)}))

    def resume(self, path: Path) -> None:
        check_file(path)
        parts: dict[str, dict[str, Tensor]] = {"network": {}, "optimiser": {}}
        try:
            with safe_open(path, "pt") as file:
                identity, step = json.loads(file.metadata()["run"]), int(file.metadata()["step"])
                for key in file.keys():  # noqa: SIM118 (the file is not a mapping)
                    part, name = key.split("/")
                    parts[part][name] = file.get_tensor(key)
        except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path}: not a navmatch checkpoint that can be read") from error
        if step < min(identity.get("steps", 0), self.settings.steps):
            del identity["steps"]  # an unfinished run may be given another length
        changed = [f"{key} was {value}" for key, value in identity.items() if self._identity.get(key) != value]
        if changed:
            raise InputError(f"{path}: belongs to another run: {', '.join(changed)}")
        self.recipe.network.load_state_dict(parts["network"])
        self._optimiser.load(parts["optimiser"])
        self.step = step

    def _batch(self, examples: Examples, index: int) -> list[Tensor]:
        rng = np.random.default_rng([self.settings.seed, index])
        samples = [self.recipe.sample(examples.draw(rng), rng) for _ in range(self.recipe.batch_size)]
        batch = [
            torch.from_numpy(np.stack(part).astype(np.float32)).to(self.device) for part in zip(*samples, strict=True)
        ]
        return [part.to(memory_format=torch.channels_last) if part.ndim == 4 else part for part in batch]


def supports_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is many times slower than float32, so use it only where the hardware has it."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
