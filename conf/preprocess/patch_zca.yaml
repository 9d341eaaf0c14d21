standardize:
  _target_: whitelight.datamodules.Standardize
patch_zca:
  _target_: whitelight.datamodules.PatchZCA
  eps: 0.1
  size: 5
  relative: true
  fit_on: augmented
