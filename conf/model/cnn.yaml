_target_: whitelight.models.networks.cnn
stem: 24
widths: [64, 192, 256]
