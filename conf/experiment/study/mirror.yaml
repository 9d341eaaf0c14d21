# @package _global_
# Does fitting on mirrored images cost accuracy?
defaults:
  - study/base

hydra:
  sweeper:
    params:
      preprocess.zca.mirror: false,true
      seed: range(5)
