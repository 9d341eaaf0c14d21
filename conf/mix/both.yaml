both: # each image gets one of the two
  _target_: torchvision.transforms.v2.RandomChoice
  p: [0.5, 0.5]
  transforms:
    - _target_: torchvision.transforms.v2.MixUp
      alpha: 0.2
    - _target_: torchvision.transforms.v2.CutMix
      alpha: 1.0
