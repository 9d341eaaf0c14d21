# @package _global_
# kornia's ZCAWhitening.
augment_first: true
preprocess:
  zca:
    _target_: whitelight.datamodules.ZCA
    eps: 1.0e-6
    relative: false
    unbiased: true
    fit_on: clean
    mirror: false
    center: pixel
