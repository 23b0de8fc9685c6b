name: methods-allen-cahn
description: Adam and SOAP, with and without gradient-norm and causal weights, in about equal time.
problem: allen-cahn
seeds: 2
settings:
  width: 32
  layers: 5
  embed: periodic
  points_separation: 500
  lr: 1e-2
  lr_decay: 0.01
  resample: periodic
  resample_every: 10
stages:
  - method: compare
    variants:
      adam: {epochs: 15000}
      adam gradient: {epochs: 14000, balance: gradient}
      adam causal: {epochs: 14000, causal: 100}
      adam both: {epochs: 13000, balance: gradient, causal: 100}
      soap: {optimiser: soap, epochs: 10000}
      soap gradient: {optimiser: soap, epochs: 9500, balance: gradient}
      soap causal: {optimiser: soap, epochs: 9500, causal: 100}
      soap both: {optimiser: soap, epochs: 9000, balance: gradient, causal: 100}
