# @package _global_
defaults:
  - override /preprocess: patch_zca # 96×96×3 is too large for a whole-image ZCA

data:
  _target_: whitelight.datamodules.sources.STL10
  root: ${data_dir}
  unlabelled: false # true adds 100,000 images, which the statistics use but a classifier can't
