defaults:
  - settings # every key, with its default and its meaning: see app/config/settings.py
  - _self_
  - augment: flip_shift
  - mix: none
  - preprocess: zca
  - optimizer: muon
  - trainer: default
  - logger: csv
  - callbacks: none
  # These come last, because each may change the settings above to suit it.
  - data: cifar10
  - model: cnn
  - experiment: null

hydra:
  help:
    header: Train on whitened images. Each setting below is an override, as in trainer.max_epochs=5.
  job:
    name: train
  run:
    dir: outputs/${slurm_folder:${job_folder:${hydra.job.override_dirname}},${now:%Y-%m-%d}/${now:%H-%M-%S.%f}}
  sweep:
    dir: multirun/${slurm_folder:'',${now:%Y-%m-%d}/${now:%H-%M-%S}}
    subdir: ${job_folder:${hydra.job.override_dirname}}
  callbacks:
    report:
      _target_: whitelight.app.sweeps.callback.ReportSweep
  job_logging:
    formatters:
      simple:
        format: "%(message)s"
    handlers:
      file:
        encoding: utf-8
        errors: backslashreplace
    root:
      level: WARNING
    loggers:
      whitelight:
        level: INFO
