crop:
  _target_: torchvision.transforms.v2.RandomCrop
  size: same # as the data's
  padding: 4
  padding_mode: constant
  fill: 0 # or mean
flip:
  _target_: torchvision.transforms.v2.RandomHorizontalFlip
  p: 0.5
rand:
  _target_: torchvision.transforms.v2.RandAugment
  num_ops: 2
  magnitude: 9 # from 0 to 30
  interpolation: nearest # or bilinear
  fill: ${..crop.fill}
