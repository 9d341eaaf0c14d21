# @package _global_
# Kernel Inducing Points.
augment_first: false
preprocess:
  standardize:
    _target_: whitelight.datamodules.Standardize
  contrast:
    _target_: whitelight.datamodules.ContrastNormalize
    scale: 1
  zca:
    _target_: whitelight.datamodules.ZCA
    eps: 0.1
    relative: true
    unbiased: false
    fit_on: clean
    mirror: false
    center: none
