# @package _global_
# Which whitening, if any?
defaults:
  - study/base

hydra:
  sweeper:
    params:
      preprocess: standardize,zca,pca,patch_zca
      seed: range(5)
