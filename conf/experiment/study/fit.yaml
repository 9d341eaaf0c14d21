# @package _global_
# With black borders: fit on clean or on augmented images?
defaults:
  - study/base
  - override /augment: rotate_flip_crop

augment:
  rotate:
    fill: 0
hydra:
  sweeper:
    params:
      preprocess.zca.fit_on: augmented,clean
      preprocess.zca.eps: 0.1,1e-5
      seed: range(5)
