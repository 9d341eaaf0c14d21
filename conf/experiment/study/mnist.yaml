# @package _global_
# Does the answer carry over to MNIST?
defaults:
  - study/base
  - override /data: mnist
  - override /augment: shift

trainer:
  max_epochs: 1
hydra:
  sweeper:
    params:
      preprocess: standardize,zca,pca,patch_zca
      seed: range(5)
