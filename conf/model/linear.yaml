# @package _global_
model:
  _target_: whitelight.models.networks.linear

resize: [] # it needs images of one size
