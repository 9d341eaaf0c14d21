# @package _global_
# What should fill the corners that rotation and crop leave?
defaults:
  - study/base
  - override /augment: rotate_flip_crop

hydra:
  sweeper:
    params:
      preprocess: zca,standardize
      augment.rotate.fill: 0,mean
      seed: range(5)
