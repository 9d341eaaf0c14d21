# @package _global_
data:
  _target_: whitelight.datamodules.sources.FashionMNIST
  root: ${data_dir}
