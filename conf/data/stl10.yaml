# @package _global_
defaults:
  - override /preprocess: patch_zca # a whole-image ZCA of 96×96×3 would put 1 GB in each checkpoint

data:
  _target_: whitelight.datamodules.sources.STL10
  root: ${data_dir}
  unlabelled: false # true adds 100,000 images, which the statistics use but a classifier can't
