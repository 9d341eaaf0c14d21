"""Muon (Jordan et al.) for convolutions, which torch's own refuses."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def orthogonalize(matrix: Tensor) -> Tensor:
    """Push the singular values towards 1 with three Newton–Schulz steps."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.T if tall else matrix
    x = (x / (x.norm() + 1e-7)).to(torch.bfloat16 if has_fast_bfloat16(x.device) else torch.float32)
    for _ in range(3):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T if tall else x


class Muon(torch.optim.SGD):
    """Orthogonalized Nesterov momentum for convolution filters, and Nesterov SGD for all else.

    Each layer's filters are held at an average length of 1, which takes weight decay's place.

    Args:
        params: The trainable parameters with their names, as `named_parameters` gives them.
        lr, momentum: For the filters.
        shift_lr: For the biases of norm layers whose scale is fixed, which need large steps.
        other_lr: For all other parameters.
        other_momentum: For all but the filters.
        decay: Weight decay of the shifts and the linear layers, as a share for each step.
    """

    def __init__(
        self,
        params: Iterable[tuple[str, Tensor]],
        lr: float = 0.12,
        momentum: float = 0.6,
        shift_lr: float = 20.0,
        other_lr: float = 0.004,
        other_momentum: float = 0.85,
        decay: float = 5e-4,
    ) -> None:
        for name, value in {"lr": lr, "shift_lr": shift_lr, "other_lr": other_lr}.items():
            if not value > 0:
                raise ValueError(f"{name} must be positive, got {value}.")
        for name, value in {
            "momentum": momentum,
            "other_momentum": other_momentum,
            "decay": decay,
        }.items():
            if not 0 <= value < 1:
                raise ValueError(f"{name} must be in [0, 1), got {value}.")
        named = dict(params)
        filters, shifts, matrices, others = (list[Tensor]() for _ in range(4))
        for name, parameter in named.items():
            if name.endswith(".bias") and name.removesuffix("bias") + "weight" not in named:
                shifts.append(parameter)
            else:
                {4: filters, 2: matrices}.get(parameter.ndim, others).append(parameter)
        groups: list[dict[str, Any]] = [
            {"params": filters, "lr": lr, "momentum": momentum},
            {"params": shifts, "lr": shift_lr, "weight_decay": decay / shift_lr},
            {"params": matrices, "weight_decay": decay / other_lr},
            {"params": others},
        ]
        super().__init__(groups, other_lr, other_momentum, nesterov=other_momentum > 0)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        group = self.param_groups[0]
        gradients = {weight: weight.grad for weight in group["params"] if weight.grad is not None}
        for weight, gradient in gradients.items():
            self._step_filters(weight, gradient, group["lr"], group["momentum"])
            weight.grad = None  # so that SGD passes it by
        super().step()
        for weight, gradient in gradients.items():
            weight.grad = gradient
        return loss

    @torch.no_grad()
    def _step_filters(self, weight: Tensor, gradient: Tensor, lr: float, momentum: float) -> None:
        state = self.state[weight]
        if not state:
            state["velocity"] = torch.zeros_like(weight)
        velocity = state["velocity"].mul_(momentum).add_(gradient)
        update = orthogonalize(gradient.add(velocity, alpha=momentum).flatten(1))
        weight.mul_(len(weight) ** 0.5 / weight.norm().clamp_min(1e-12))
        weight.sub_(update.reshape(weight.shape), alpha=lr)
