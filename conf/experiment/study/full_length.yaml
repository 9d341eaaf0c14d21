# @package _global_
# Does whitening still pay at the end of the default run? Only the network is narrower.
model:
  stem: 16
  widths: [16, 32, 64]
trainer:
  enable_progress_bar: false
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: range(3)
      preprocess: standardize,zca,patch_zca
