mixup:
  _target_: torchvision.transforms.v2.MixUp
  alpha: 0.2
