# @package _global_
# pylearn2's whitened CIFAR-10, as in Maxout.
augment_first: false
preprocess:
  contrast:
    _target_: whitelight.datamodules.ContrastNormalize
    scale: 55
  zca:
    _target_: whitelight.datamodules.ZCA
    eps: 0.1
    relative: false
    unbiased: false
    fit_on: clean
    mirror: false
    center: pixel
