# @package _global_
# Mean Teacher, and Oliver et al.'s evaluation of semi-supervised learning.
augment_first: false
preprocess:
  contrast:
    _target_: whitelight.datamodules.ContrastNormalize
    scale: 55
  zca:
    _target_: whitelight.datamodules.ZCA
    eps: 0.1
    relative: false
    unbiased: true
    fit_on: clean
    mirror: false
    center: pixel
