flip:
  _target_: whitelight.datamodules.AlternatingFlip
crop:
  _target_: torchvision.transforms.v2.RandomCrop
  size: same # as the data's
  padding: 2
  padding_mode: reflect
  fill: 0
