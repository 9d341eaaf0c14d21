# @package _global_
model:
  _target_: whitelight.models.networks.torchvision_classifier
  name: ??? # such as resnet50 or mobilenet_v3_small

resize: [] # it may need images of one size
