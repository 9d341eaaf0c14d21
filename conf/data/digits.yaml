# @package _global_
defaults:
  - override /augment: none # a shift would cut into digits this small

data:
  _target_: whitelight.datamodules.sources.Digits

batch_size: 128
trainer:
  max_epochs: 5
