# @package _global_
# The random subsets of Zhao, Mopuri and Bilen, "Dataset Condensation with Gradient Matching".
defaults:
  - override /model: convnet
  - override /optimizer: sgd
  - override /augment: none
  - override /preprocess: standardize

val_size: 0
subset:
  seed: ${seed} # each repeat draws its own images
  fit_on: all
optimizer:
  lr: 0.01
  nesterov: false
schedule:
  decay: step
label_smoothing: 0
memory_format: contiguous # instance norm is faster in it
draw_result: false
trainer:
  max_epochs: 100 # 300 are usual
  enable_checkpointing: false
  enable_progress_bar: false
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: range(3)
      subset.per_class: 1,10,50
