# One Slurm job for each job of a sweep. Needs the submitit extra.
defaults:
  - submitit_slurm

nodes: ${trainer.num_nodes}
tasks_per_node: ${slurm_tasks:${trainer.devices}}
gpus_per_node: ${slurm_gpus:${trainer.accelerator},${.tasks_per_node}} # one for each task
cpus_per_task: 4
mem_gb: 16
timeout_min: 60
max_num_timeout: 10 # at the time limit a job is requeued, and goes on from its checkpoint
