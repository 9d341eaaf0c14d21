# @package _global_
# What the study's sweeps share: a small network for two epochs, which two cores can afford.
defaults:
  - override /augment: flip_shift

resize: []
model:
  stem: 16
  widths: [16, 32, 64]
trainer:
  max_epochs: 2
  enable_checkpointing: false
  enable_progress_bar: false
hydra:
  mode: MULTIRUN
