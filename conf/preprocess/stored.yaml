stored:
  _target_: whitelight.datamodules.StoredWhitening
  path: ???
  order: null # CHW, HWC or CWH, for a file made elsewhere
  mean_key: mean
  matrix_key: matrix
