# @package _global_
# Dataset Distillation by Matching Training Trajectories.
augment_first: false
preprocess:
  zca:
    _target_: whitelight.datamodules.ZCA
    eps: 0.1
    relative: false
    unbiased: true
    fit_on: clean
    mirror: false
    center: pixel
