name: afpinn-compare-biot
description: 500 AfPINNs against 500 vanilla PINNs on Biot's problem.
problem: biot
objective: l2_stacked
seeds: 500
settings:
  layers: 12
  width: 40
  activation: tanh
  epochs: 25000
  lr: 1e-3
  log_every: 500
  scaling: none
  const.a: 0.1             # the paper prints 1, but its results are those of 0.1
  points_momentum: 1000
  points_mass: 1000
  points_top: 50
  points_bottom: 50
  points_initial: 100
stages:
  - method: compare
    variants:
      vanilla: {w_u: 1, w_p: 1, b_u: 0, b_p: 0}
      afpinn: {w_u: 1e-2, w_p: 1e-2, b_u: 1e-2, b_p: 1e-2}
