# Needs the wandb extra.
_target_: lightning.pytorch.loggers.WandbLogger
project: ${oc.env:WANDB_PROJECT,whitelight}
name: null # that of the run's folder
group: null
tags: null
offline: false
