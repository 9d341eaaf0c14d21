# @package _global_
# FRePo.
augment_first: false
preprocess:
  standardize:
    _target_: whitelight.datamodules.Standardize
  zca:
    _target_: whitelight.datamodules.ZCA
    eps: 0.1
    relative: true
    unbiased: false
    fit_on: clean
    mirror: false
    center: pixel
