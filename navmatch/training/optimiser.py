"""Muon for the convolutions and AdamW for the rest.

torch's own Muon computes in bfloat16, which is many times slower on a processor that has to emulate it.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

WARM_UP_SHARE = 0.02
DECAY_SHARE = 0.6
MOMENTUM = 0.95
WEIGHT_DECAY = 0.05
QUINTIC = 3.4445, -4.7750, 2.0315  # Jordan's Newton-Schulz coefficients


def schedule(step: int, steps: int) -> float:
    """The share of the full learning rate: up quickly, level, then straight down to nothing."""
    return min(1.0, (step + 1) / (WARM_UP_SHARE * steps), (steps - step) / (DECAY_SHARE * steps))


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values pushed near 1. The iteration runs on the small Gram matrix."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    gram = matrix @ matrix.T
    total = identity = torch.eye(len(gram), device=gram.device)
    for _ in range(5):
        factor = torch.addmm(QUINTIC[0] * identity + QUINTIC[1] * gram, gram, gram, alpha=QUINTIC[2])
        total, gram = factor @ total, factor @ gram @ factor
    return total @ matrix


class Optimiser:
    def __init__(self, network: nn.Module) -> None:
        self._parameters = [p for p in network.parameters() if p.requires_grad]
        self._kernels = [(p, torch.zeros_like(p)) for p in self._parameters if p.ndim == 4]
        self._rest = torch.optim.AdamW([p for p in self._parameters if p.ndim != 4], weight_decay=0, fused=True)

    def step(self, loss: Tensor, learning_rate: float) -> None:
        for parameter in self._parameters:
            parameter.grad = None
        loss.backward()
        nn.utils.clip_grad_norm_(self._parameters, 5.0, foreach=True)
        with torch.no_grad():
            for kernel, momentum in self._kernels:
                if kernel.grad is not None:
                    ahead = kernel.grad.lerp(momentum.lerp_(kernel.grad, 1 - MOMENTUM), MOMENTUM).flatten(1)
                    size = 0.2 * max(ahead.shape) ** 0.5  # as large a step as AdamW's
                    kernel.mul_(1 - learning_rate * WEIGHT_DECAY)
                    kernel.sub_(orthogonalised(ahead).reshape(kernel.shape), alpha=learning_rate * size)
        self._rest.param_groups[0]["lr"] = learning_rate
        self._rest.step()

    def tensors(self) -> dict[str, Tensor]:
        states = self._rest.state_dict()["state"]
        rest = {f"{index}.{name}": value for index, state in states.items() for name, value in state.items()}
        return rest | {f"{index}.muon": momentum for index, (_, momentum) in enumerate(self._kernels)}

    def load(self, tensors: Mapping[str, Tensor]) -> None:
        saved = self._rest.state_dict()
        for key, value in tensors.items():
            index, name = key.split(".")
            if name == "muon":
                self._kernels[int(index)][1].copy_(value)
            else:
                saved["state"].setdefault(int(index), {})[name] = value
        self._rest.load_state_dict(saved)
