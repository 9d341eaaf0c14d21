# @package _global_
data:
  _target_: whitelight.datamodules.sources.Folder
  path: ???
  size: 32 # or [height, width]; null keeps a size that all images share
  channels: 3 # 1 for grey, or the number of bands in TIFF files
  pixel_range: null # [0, 4095] for 12 bits
  splits: null # such as {train: fit, test: holdout}, where the folders' names don't say it
