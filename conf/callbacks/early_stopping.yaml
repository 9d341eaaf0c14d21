early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: val_accuracy
  mode: max
  patience: 5 # validations without a gain
  min_delta: 0.0
