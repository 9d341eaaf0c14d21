standardize:
  _target_: whitelight.datamodules.Standardize
zca:
  _target_: whitelight.datamodules.ZCA
  eps: auto # 0.1, raised as far as a small number of images needs
  relative: true
  unbiased: false
  fit_on: augmented
  mirror: null
  center: pixel
