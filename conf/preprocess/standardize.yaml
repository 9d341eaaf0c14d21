standardize:
  _target_: whitelight.datamodules.Standardize
