# @package _global_
model:
  _target_: whitelight.models.networks.convnet
  depth: 3 # the papers take 4 for images of 64 pixels, and 5 for 128
  width: 128

resize: [] # it needs images of one size
