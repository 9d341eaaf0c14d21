standardize:
  _target_: whitelight.datamodules.Standardize
pca:
  _target_: whitelight.datamodules.PCA
  eps: auto # 0.1, raised as far as a small number of images needs
  components: null
  relative: true
  unbiased: false
  fit_on: augmented
