name: methods-wave
description: Adam and SOAP, with and without gradient-norm and causal weights, in about equal time.
problem: wave
seeds: 2
settings:
  width: 32
  fourier: 0.5
  points_motion: 500
  lr: 1e-2
  lr_decay: 0.01
  resample: periodic
  resample_every: 10
stages:
  - method: compare
    variants:
      adam: {epochs: 15000}
      adam gradient: {epochs: 14000, balance: gradient}
      adam causal: {epochs: 14000, causal: 3}
      adam both: {epochs: 13000, balance: gradient, causal: 3}
      soap: {optimiser: soap, epochs: 10000}
      soap gradient: {optimiser: soap, epochs: 9500, balance: gradient}
      soap causal: {optimiser: soap, epochs: 9500, causal: 3}
      soap both: {optimiser: soap, epochs: 9000, balance: gradient, causal: 3}
