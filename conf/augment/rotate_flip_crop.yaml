rotate:
  _target_: torchvision.transforms.v2.RandomRotation
  degrees: 30
  fill: mean # 0 is black
flip:
  _target_: torchvision.transforms.v2.RandomHorizontalFlip
  p: 0.5
crop:
  _target_: torchvision.transforms.v2.RandomCrop
  size: same # as the data's
  padding: 4
  padding_mode: constant
  fill: ${..rotate.fill}
