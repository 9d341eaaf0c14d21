"""Muon (Jordan et al.) for convolutions, which torch's own refuses."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from .orthogonalize import orthogonalize_layers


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
        super().__init__(
            groups, other_lr, other_momentum, nesterov=other_momentum > 0, foreach=True
        )

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        group = self.param_groups[0]
        gradients = {weight: weight.grad for weight in group["params"] if weight.grad is not None}
        if gradients:
            self._step_filters([*gradients], [*gradients.values()], group["lr"], group["momentum"])
        for weight in gradients:
            weight.grad = None  # so that SGD passes it by
        super().step()
        for weight, gradient in gradients.items():
            weight.grad = gradient
        return loss

    @torch.no_grad()
    def _step_filters(
        self, weights: list[Tensor], gradients: list[Tensor], lr: float, momentum: float
    ) -> None:
        for weight in weights:
            if not self.state[weight]:
                self.state[weight]["velocity"] = torch.zeros_like(weight)
        velocities = [self.state[weight]["velocity"] for weight in weights]
        torch._foreach_mul_(velocities, momentum)
        torch._foreach_add_(velocities, gradients)
        updates = orthogonalize_layers(torch._foreach_add(gradients, velocities, alpha=momentum))

        scales = torch._foreach_norm(weights)
        torch._foreach_clamp_min_(scales, 1e-12)
        torch._foreach_reciprocal_(scales)
        torch._foreach_mul_(scales, [len(weight) ** 0.5 for weight in weights])
        # foreach would be no fewer launches here: its kernels need equal shapes and strides.
        for weight, scale, update in zip(weights, scales, updates, strict=True):
            weight.mul_(scale).sub_(update, alpha=lr)
