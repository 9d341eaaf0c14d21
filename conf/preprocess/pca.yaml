standardize:
  _target_: whitelight.datamodules.Standardize
pca:
  _target_: whitelight.datamodules.PCA
  eps: 0.1
  components: null
  relative: true
  unbiased: false
  fit_on: augmented
