# @package _global_
# What the runs of `python -m benchmarks.gain_map` share. It sets the model, the length and the rate.
defaults:
  - override /augment: flip_shift

val_size: 2000
batch_size: 50
resize: []
draw_result: false
trainer:
  check_val_every_n_epoch: 1000 # so only at the end
  enable_checkpointing: false
  enable_progress_bar: false
