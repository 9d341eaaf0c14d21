_target_: whitelight.models.networks.SpeedNet
widths: [64, 256, 256]
fit_images: 5000
