defaults:
  - default
  - _self_

strategy: ddp
devices: auto # every GPU; on CPUs, give a count
