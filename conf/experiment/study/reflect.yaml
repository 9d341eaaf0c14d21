# @package _global_
# Should the crop reflect the image instead?
defaults:
  - study/base
  - override /augment: rotate_flip_crop

augment:
  rotate:
    fill: 0
hydra:
  sweeper:
    params:
      augment.crop.padding_mode: constant,reflect
      seed: range(5)
