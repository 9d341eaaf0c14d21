"""Random pixels, for shapes and counts that nothing was tuned to."""

import torch

from whitelight.datamodules import sources

Shape = tuple[int, ...]


def pixels(count: int, shape: Shape, kind: str = "8-bit") -> torch.Tensor:
    if kind == "floats":
        return torch.rand(count, *shape)
    return torch.randint(256, (count, *shape), dtype=torch.uint8)


def as_source(images: torch.Tensor) -> sources.Source:
    return sources.Arrays((images, torch.arange(len(images)) % 2), layout="NCHW")


def shape_name(shape: Shape) -> str:
    return f"{shape[1]}×{shape[2]}×{shape[0]}"
