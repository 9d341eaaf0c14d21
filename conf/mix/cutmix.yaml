cutmix:
  _target_: torchvision.transforms.v2.CutMix
  alpha: 1.0
