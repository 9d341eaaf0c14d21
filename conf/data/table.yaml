# @package _global_
defaults:
  - override /augment: shift # mirroring would ruin digits, letters, and left against right

data:
  _target_: whitelight.datamodules.sources.Table
  path: ??? # a parquet or CSV file, or a folder of them
  image: null # the columns, where their names don't say it
  label: null
  shape: null # of a row's pixels, such as [32, 32, 3]
  images: null # the folder of the files that the table names
  size: null # for encoded images and files; null keeps a size that all share
  channels: null
  pixel_range: null
  splits: null # such as {train: "full/train-*.parquet", test: test.parquet}

batch_size: auto
trainer:
  max_epochs: auto
