name: tpinn-slab-genetic
description: The genetic algorithm beside the direct estimate, on the slab (table 8).
problem: slab-inverse
truth: {a: {left: 0.28, right: 1.2}}
observations:              # synthetic: the exact solution, plus noise
  measured: [T, q]
  at: {x: [0.02, 0.25, 0.48, 0.52, 0.75, 0.98]}
objective: val_loss
seeds: 6
settings:
  layers: 2
  width: 16
  epochs: 7000
  points_conduction: 23
  sampling: quasi-random
  scaling: none
  weight_data_T: 0.1       # measurements count less than equations, and each by its precision
  weight_data_q: 0.04
  finish: slsqp
  finish_steps: 300
stages:
  - {name: tpinn, method: grid, space: {noise: [0, 0.01, 0.05]}}
  - method: genetic
    bounds: {a: [0.02, 2]}
    space: {noise: [0, 0.01, 0.05]}
    settings: {width: 10, epochs: 200, points_conduction: 10, sampling: graded}
