# @package _global_
model:
  _target_: whitelight.models.networks.torchvision_classifier
  name: ??? # such as resnet50 or mobilenet_v3_small
  pretrained: false
  normalize: true # as pretrained weights expect, in place of preprocess

resize: [] # it may need images of one size
