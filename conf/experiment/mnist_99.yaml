# @package _global_
# MNIST to 99% in one epoch.
defaults:
  - override /data: mnist
  - override /augment: none
  - override /preprocess: standardize
  - override /model: cnn
  - override /optimizer: muon

val_size: 0
model:
  stem: 16
  widths: [32, 48, 64]
trainer:
  max_epochs: 1
