# @package _global_
# What does whitening do for a classifier that learns nothing? Nothing here depends on the seed.
defaults:
  - override /model: nearest_mean
  - override /augment: none

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: cifar10,mnist
      preprocess: standardize,zca,pca,patch_zca
