# @package _global_
# With rotation and crop: whiten after or before them?
defaults:
  - study/base
  - override /augment: rotate_flip_crop

augment:
  rotate:
    fill: 0
hydra:
  sweeper:
    params:
      augment_first: true,false
      seed: range(5)
