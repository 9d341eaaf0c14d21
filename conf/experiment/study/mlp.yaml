# @package _global_
# Does ZCA still cost an MLP accuracy in a run of the default length, and does a larger ε help?
defaults:
  - override /model: mlp

subset:
  count: 10000
  seed: ${seed}
draw_result: false
trainer:
  check_val_every_n_epoch: 1000 # so only at the end
  enable_checkpointing: false
  enable_progress_bar: false
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: range(3)
      preprocess: standardize,zca
      preprocess.zca.eps: auto,30
