# One Slurm job for each job of a sweep. Needs the submitit extra.
defaults:
  - submitit_slurm

timeout_min: 60
gpus_per_node: 1
tasks_per_node: ${trainer.devices}
nodes: ${trainer.num_nodes}
cpus_per_task: 4
mem_gb: 16
