"""A small vision transformer (Dosovitskiy et al.), with average pooling for a class token."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Block(nn.Module):
    """Attention, then a perceptron, each after a norm. Tokens are (N, T, width)."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.project = nn.Linear(width, width)
        self.perceptron = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        qkv = self.qkv(tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(*qkv.unbind())  # (N, heads, T, width / heads)
        tokens = tokens + self.project(attended.transpose(1, 2).flatten(2))
        result: Tensor = tokens + self.perceptron(tokens)
        return result


class ViT(nn.Module):
    """One token for each `patch` × `patch` square. Zeros fill up those at the right and bottom."""

    def __init__(
        self,
        shape: Sequence[int],
        num_classes: int,
        *,
        patch: int = 4,
        width: int = 192,
        depth: int = 6,
        heads: int = 3,
    ) -> None:
        super().__init__()
        if min(patch, width, depth, heads) < 1 or width % heads:
            raise ValueError("patch, width, depth and heads must be positive; heads divides width.")
        channels, *size = shape
        self.pad = nn.ZeroPad2d((0, -size[1] % patch, 0, -size[0] % patch))
        self.embed = nn.Conv2d(channels, width, patch, stride=patch)
        tokens = math.prod(math.ceil(side / patch) for side in size)
        self.positions = nn.Parameter(0.02 * torch.randn(1, tokens, width))
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(depth)))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, num_classes))

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.embed(self.pad(images)).flatten(2).mT + self.positions
        logits: Tensor = self.head(self.blocks(tokens).mean(1))
        return logits
