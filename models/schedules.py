"""Learning-rate schedules, as functions of progress, so that they have no state to restore."""

import math
from collections.abc import Callable
from dataclasses import dataclass

DECAYS: dict[str, Callable[[float], float]] = {
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "step": lambda done: 1.0 if done < 0.5 else 0.1,
    "constant": lambda done: 1.0,
}


@dataclass
class Schedule:
    """Rises linearly over the first `warmup` share of the steps, then decays to `floor`."""

    decay: str = "linear"
    warmup: float = 0.0
    floor: float = 0.0

    def __post_init__(self) -> None:
        if self.decay not in DECAYS:
            raise ValueError(f"decay must be one of {', '.join(DECAYS)}, got {self.decay!r}.")
        for name, share in {"warmup": self.warmup, "floor": self.floor}.items():
            if not 0 <= share < 1:
                raise ValueError(f"{name} must be a share in [0, 1), got {share}.")

    def __call__(self, step: int, steps: int) -> float:
        """The factor on every learning rate at `step`, counted from 0."""
        rising = int(self.warmup * steps)
        if step < rising:
            return (step + 1) / rising
        return self.floor + (1 - self.floor) * DECAYS[self.decay](
            (step - rising) / (steps - rising)
        )
