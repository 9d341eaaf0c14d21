# @package _global_
data:
  _target_: whitelight.datamodules.sources.TinyImageNet
  root: ${data_dir}
