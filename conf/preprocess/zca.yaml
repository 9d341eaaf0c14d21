standardize:
  _target_: whitelight.datamodules.Standardize
zca:
  _target_: whitelight.datamodules.ZCA
  eps: 0.1
  relative: true
  unbiased: false
  fit_on: augmented
  mirror: null
  center: pixel
