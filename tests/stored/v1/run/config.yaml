seed: 0
data_dir: data
cache_dir: null
resume: null
batch_size: 16
drop_last: false
val_size: 0.1
augment_first: true
eval_transform: {}
memory_format: channels_last
label_smoothing: 0.2
schedule:
  decay: linear
  warmup: 0.0
  floor: 0.0
resize: []
average_weights: 0.0
tta: none
test_float32: true
compile: false
checkpoint_steps: 500
augment: {}
preprocess:
  standardize:
    _target_: whitelight.datamodules.Standardize
  zca:
    _target_: whitelight.datamodules.ZCA
    eps: 0.1
    relative: true
    unbiased: false
    fit_on: augmented
    mirror: null
    center: pixel
optimizer:
  _target_: whitelight.models.Muon
  lr: 0.12
  momentum: 0.6
  shift_lr: 20.0
  other_lr: 0.004
  other_momentum: 0.85
  decay: 0.0005
trainer:
  max_epochs: 3
  accelerator: cpu
  devices: 1
  precision: 32-true
  num_sanity_val_steps: 0
  log_every_n_steps: 0
  enable_model_summary: false
logger: {}
data:
  _target_: whitelight.datamodules.sources.Digits
model:
  _target_: whitelight.models.networks.cnn
  stem: 4
  widths:
  - 8
  - 16
