_target_: whitelight.models.networks.wide_resnet
depth: 28
widen: 2 # 10 for WRN-28-10
dropout: 0.0
