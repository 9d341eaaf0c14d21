# @package _global_
# ImageDataGenerator(zca_whitening=True) of keras-preprocessing 1.1.
augment_first: true
preprocess:
  zca:
    _target_: whitelight.datamodules.ZCA
    eps: 1.0e-6
    relative: false
    unbiased: false
    fit_on: clean
    mirror: false
    center: channel
