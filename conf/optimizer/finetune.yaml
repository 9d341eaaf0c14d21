# AdamW, at a rate that pretrained weights survive.
_target_: torch.optim.AdamW
lr: 3.0e-4
betas: [0.9, 0.99]
weight_decay: 0.05
