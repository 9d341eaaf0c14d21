# @package _global_
defaults:
  - override /augment: shift # digits are never mirrored

data:
  _target_: whitelight.datamodules.sources.SVHN
  root: ${data_dir}
