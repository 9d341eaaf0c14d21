# @package _global_
# Does fitting on mirrored images cost accuracy?
defaults:
  - base

hydra:
  sweeper:
    params:
      preprocess.zca.mirror: false,true
      seed: range(5)
