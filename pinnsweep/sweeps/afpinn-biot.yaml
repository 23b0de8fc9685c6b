name: afpinn-biot
description: The AfPINN paper's whole search; the grid, 1,000 Bayes calls and 51 replicates.
problem: biot
objective: l2_stacked
seeds: 3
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
  - method: grid
    space:                 # the paper prints the last two values as 1e-1 and 1e-2
      w_u: {log: [1e-5, 1e2], num: 8}
      w_p: {log: [1e-5, 1e2], num: 8}
      b_u: {log: [1e-5, 1e2], num: 8}
      b_p: {log: [1e-5, 1e2], num: 8}
  - method: bayes
    sampler: gp            # the paper used skopt, whose suggestions alone take hours
    calls: 1000
    seeds: 1
    space:
      w_u: {log: [3.16e-4, 1e-1]}
      w_p: {log: [3.16e-4, 1e-1]}
      b_u: {log: [1e-5, 1]}
      b_p: {log: [1e-5, 1]}
  - {method: replicate, top: 1, seeds: 51}
