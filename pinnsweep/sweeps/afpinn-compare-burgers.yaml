name: afpinn-compare-burgers
description: 500 against 500 on Burgers' equation, after a small grid for the affine values.
problem: burgers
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
  points_momentum: 1000
  points_walls: 100
  points_start: 100
# The paper's supplement, which has its values, was not available to us; so they are searched for.
stages:
  - method: grid
    seeds: 3
    space:
      w_u: {log: [1e-2, 10], num: 7}
      b_u: [0, 1e-2]
  - method: compare
    from: grid
    variants:
      vanilla: {w_u: 1, b_u: 0}
      afpinn: {}
