crop:
  _target_: torchvision.transforms.v2.RandomCrop
  size: same # as the data's
  padding: 4
  padding_mode: constant
  fill: 0 # or mean
flip:
  _target_: torchvision.transforms.v2.RandomHorizontalFlip
  p: 0.5
trivial:
  _target_: torchvision.transforms.v2.TrivialAugmentWide
  interpolation: nearest # or bilinear
  fill: ${..crop.fill}
