# @package _global_
defaults:
  - override /augment: shift # mirroring would ruin digits, letters, and left against right

data:
  _target_: whitelight.datamodules.sources.Folder
  path: ???
  size: auto # 32, or what pretrained weights take; a side, [height, width], or null to keep theirs
  channels: 3 # 1 for grey, or the number of bands in TIFF files
  pixel_range: null # [0, 4095] for 12 bits
  splits: null # such as {train: fit, test: holdout}, where the folders' names don't say it

batch_size: auto
trainer:
  max_epochs: auto
