# @package _global_
# The Myrtle CNN of Neural Kernels Without Tangents.
augment_first: false
preprocess:
  contrast:
    _target_: whitelight.datamodules.ContrastNormalize
    scale: 1
  zca:
    _target_: whitelight.datamodules.ZCA
    eps: 1.0e-4
    relative: false
    unbiased: false
    fit_on: clean
    mirror: false
    center: none
