# @package _global_
# Temporal Ensembling.
augment_first: false
preprocess:
  zca:
    _target_: whitelight.datamodules.ZCA
    eps: 1.0e-5
    relative: false
    unbiased: false
    fit_on: clean
    mirror: false
    center: pixel
