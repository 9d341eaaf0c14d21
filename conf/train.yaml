defaults:
  - _self_
  - augment: flip_shift
  - preprocess: zca
  - optimizer: muon
  - trainer: default
  - logger: csv
  # These come last, because each may change the settings above to suit it.
  - data: cifar10
  - model: cnn
  - experiment: null

seed: 0
data_dir: ${oc.env:WHITELIGHT_DATA,data}
cache_dir: null # WHITELIGHT_CACHE, or the user's cache folder
resume: null # a checkpoint, or a run's folder

batch_size: 256
drop_last: false
val_size: 0.1
augment_first: true
eval_transform: {}
memory_format: channels_last # contiguous, or auto to time both

label_smoothing: 0.2
schedule:
  decay: linear # cosine, constant
  warmup: 0.0 # a share of the steps
  floor: 0.0
resize: [] # progressive resizing, such as [0.75, 0.875, 1]
average_weights: 0.0 # the decay of a moving average, such as 0.99
tta: none # flip, shift, flip_shift
test_float32: true
compile: false # true, or a mode of torch.compile
checkpoint_steps: 500 # within an epoch; each epoch's end is saved too

hydra:
  help:
    header: Train on whitened images. Each setting below is an override, as in trainer.max_epochs=5.
  job:
    name: train
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S.%f}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S}
    subdir: ${job_folder:${hydra.job.override_dirname}}
  callbacks:
    report:
      _target_: whitelight.app.sweeps.callback.ReportSweep
  job_logging:
    formatters:
      simple:
        format: "%(message)s"
    root:
      level: WARNING
    loggers:
      whitelight:
        level: INFO
