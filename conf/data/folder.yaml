# @package _global_
data:
  _target_: whitelight.datamodules.sources.Folder
  path: ???
  size: 32 # or [height, width]; null keeps a size that all images share
  channels: 3
