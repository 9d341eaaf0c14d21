# @package _global_
# CIFAR-10 to 94%, after airbench (Keller Jordan) with Hiverge's jitter and Fulcrum's resizing.
defaults:
  - override /data: cifar10
  - override /augment: alternate_shift
  - override /preprocess: standardize # the network whitens patches itself
  - override /model: speednet
  - override /optimizer: muon

val_size: 0
batch_size: 1000
resize: [0.75, 0.875, 1]
tta: flip_shift
test_float32: false
augment:
  jitter:
    _target_: torchvision.transforms.v2.ColorJitter
    brightness: 0.14
    contrast: 0.13
optimizer:
  lr: 0.15
  shift_lr: 53.0
  other_lr: 0.01
  decay: 0.002
trainer:
  max_epochs: 12
  enable_checkpointing: false
