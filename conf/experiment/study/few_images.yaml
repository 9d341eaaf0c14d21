# @package _global_
# Is the default whitening as good as standardizing alone, on few images and with no augmentation?
defaults:
  - study/base
  - override /augment: none

batch_size: 50
val_size: 0
draw_result: false
trainer:
  max_epochs: -1
  max_steps: 120
  limit_test_batches: 100
hydra:
  sweeper:
    params:
      subset.per_class: 10,30,100,300
      preprocess: standardize,zca
      seed: range(5)
