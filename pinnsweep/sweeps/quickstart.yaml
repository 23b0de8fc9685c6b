name: quickstart
description: A small grid over the affine layer on Biot's problem, and the vanilla PINN for comparison.
problem: biot
seeds: 2
settings:
  layers: 3
  width: 20
  epochs: 2500
  log_every: 100
  scaling: none
  points_momentum: 200
  points_mass: 200
  points_top: 50
  points_bottom: 50
  points_initial: 100
stages:
  - method: grid
    space:
      w_u: [3e-3, 1e-2, 3e-2, 1e-1]
      w_p: [3e-3, 1e-2, 3e-2, 1e-1]
      b_u: [0, 1e-2]
  - name: vanilla
    method: grid
    space: {w_u: [1], w_p: [1], b_u: [0], b_p: [0]}
