# Arguments of Lightning's Trainer. Add any other with a plus, as in +trainer.profiler=simple.
max_epochs: 14
accelerator: auto
devices: 1
num_nodes: 1
precision: auto # mixed where the device is faster in it, else 32-true
num_sanity_val_steps: 0
log_every_n_steps: 0
enable_model_summary: false

# These keep Lightning's defaults.
max_steps: null
strategy: null
deterministic: null
benchmark: null # on, unless deterministic
accumulate_grad_batches: null
gradient_clip_val: null
check_val_every_n_epoch: null
limit_train_batches: null
limit_val_batches: null
limit_test_batches: null
fast_dev_run: null
enable_checkpointing: null # if false, only the finished run is saved
enable_progress_bar: null
