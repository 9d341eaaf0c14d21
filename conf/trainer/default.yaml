# Arguments of Lightning's Trainer. Add any other with a plus, as in +trainer.profiler=simple.
max_epochs: 14
max_steps: -1
accelerator: auto
devices: 1
num_nodes: 1
strategy: auto
precision: auto # mixed where the device is faster in it, else 32-true
deterministic: false
benchmark: null # on, unless deterministic
accumulate_grad_batches: 1
gradient_clip_val: null
check_val_every_n_epoch: 1
num_sanity_val_steps: 0
limit_train_batches: null
limit_val_batches: null
limit_test_batches: null
fast_dev_run: false
log_every_n_steps: 0
enable_checkpointing: true # if false, only the finished run is saved
enable_progress_bar: true
enable_model_summary: false
