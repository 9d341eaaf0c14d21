# @package _global_
# How large should ε be?
defaults:
  - study/base

hydra:
  sweeper:
    params:
      preprocess.zca.eps: 0.1,1e-5,1e-3,1e-2,1
      seed: range(5)
