# @package _global_
model:
  _target_: whitelight.models.networks.NearestMean
  distance: squared # or absolute

resize: [] # it needs images of one size
