# @package _global_
# How good are the defaults of data=folder, arrays and table? A few CIFAR-10 images stand in.
defaults:
  - override /augment: shift

subset:
  count: 300
resize: []
batch_size: auto
trainer:
  max_epochs: auto
  check_val_every_n_epoch: 1000 # so only at the end
  limit_test_batches: 0
  enable_checkpointing: false
