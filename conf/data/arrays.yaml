# @package _global_
data:
  _target_: whitelight.datamodules.sources.Arrays
  path: ??? # an .npz, or a folder of .npy files
  pixel_range: null
  layout: null
