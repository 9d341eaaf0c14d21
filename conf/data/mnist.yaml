# @package _global_
defaults:
  - override /augment: shift # digits are never mirrored

data:
  _target_: whitelight.datamodules.sources.MNIST
  root: ${data_dir}

trainer:
  max_epochs: 2
