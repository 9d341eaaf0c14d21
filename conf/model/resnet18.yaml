_target_: whitelight.models.networks.resnet18
