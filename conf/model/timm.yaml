# @package _global_
defaults:
  - override /optimizer: finetune

model:
  _target_: whitelight.models.networks.timm_classifier
  name: ??? # such as resnet18.a1_in1k or vit_tiny_patch16_224
  pretrained: false
  normalize: true # as pretrained weights expect, in place of preprocess

resize: [] # it may need images of one size
