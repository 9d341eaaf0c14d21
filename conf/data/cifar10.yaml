# @package _global_
defaults:
  - override /augment: alternate_shift

data:
  _target_: whitelight.datamodules.sources.CIFAR10
  root: ${data_dir}

resize: [0.75, 0.875, 1]
