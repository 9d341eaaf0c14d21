# @package _global_
defaults:
  - override /optimizer: adamw # Muon is for convolutions

model:
  _target_: whitelight.models.networks.ViT
  patch: 4
  width: 192
  depth: 6
  heads: 3

resize: [] # it needs images of one size
schedule:
  warmup: 0.2
