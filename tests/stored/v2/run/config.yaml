seed: 0
data_dir: data
cache_dir: null
resume: null
data:
  _target_: whitelight.datamodules.sources.Digits
val_size: 0.1
fold: 1
folds: 5
subset:
  per_class: 4
  count: null
  indices: null
  classes: null
  seed: null
  fit_on: null
  rest: null
sampling: balanced
batch_size: 16
drop_last: false
num_workers: null
augment: {}
mix: {}
preprocess:
  standardize:
    _target_: whitelight.datamodules.Standardize
  zca:
    _target_: whitelight.datamodules.ZCA
    eps: auto
    relative: true
    unbiased: false
    fit_on: augmented
    mirror: null
    center: pixel
eval_transform: {}
augment_first: true
memory_format: channels_last
model:
  _target_: whitelight.models.networks.cnn
  stem: 4
  widths:
  - 8
  - 16
optimizer:
  _target_: whitelight.models.Muon
  lr: 0.12
  momentum: 0.6
  shift_lr: 20.0
  other_lr: 0.004
  other_momentum: 0.85
  decay: 0.0005
schedule:
  decay: linear
  warmup: 0.0
  floor: 0.0
label_smoothing: 0.2
resize: []
average_weights: 0.0
tta: none
test_float32: true
compile: false
trainer:
  max_epochs: 3
  accelerator: cpu
  devices: 1
  num_nodes: 1
  precision: 32-true
  num_sanity_val_steps: 0
  log_every_n_steps: 0
  enable_model_summary: false
logger: {}
callbacks: {}
checkpoint: best
draw_result: true
checkpoint_steps: 500
