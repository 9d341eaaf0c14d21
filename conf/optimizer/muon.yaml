_target_: whitelight.models.Muon
lr: 0.12
momentum: 0.6
shift_lr: 20.0
other_lr: 0.004
other_momentum: 0.85
decay: 5.0e-4
