# @package _global_
defaults:
  - override /augment: shift # mirroring would ruin digits, letters, and left against right

data:
  _target_: whitelight.datamodules.sources.Arrays
  path: ??? # an .npz, or a folder of .npy files
  pixel_range: null
  layout: null

batch_size: auto
trainer:
  max_epochs: auto
