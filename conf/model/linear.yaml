# @package _global_
defaults:
  - override /optimizer: adamw # Muon is for convolutions

model:
  _target_: whitelight.models.networks.linear

resize: [] # it needs images of one size
