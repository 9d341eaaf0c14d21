# @package _global_
defaults:
  - override /optimizer: adamw # Muon is for convolutions

model:
  _target_: whitelight.models.networks.mlp
  widths: [512, 512]
  dropout: 0.0

resize: [] # it needs images of one size
