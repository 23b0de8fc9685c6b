name: afpinn-collocation
description: The comparison on Biot's problem with 100, 1,000 and 10,000 collocation points.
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
  points_top: 50
  points_bottom: 50
  points_initial: 100
stages:
  - name: points-100
    method: compare
    settings: {points_momentum: 100, points_mass: 100}
    variants: &variants
      vanilla: {w_u: 1, w_p: 1, b_u: 0, b_p: 0}
      afpinn: {w_u: 1e-2, w_p: 1e-2, b_u: 1e-2, b_p: 1e-2}
  - name: points-1000
    method: compare
    settings: {points_momentum: 1000, points_mass: 1000}
    variants: *variants
  - name: points-10000
    method: compare
    settings: {points_momentum: 10000, points_mass: 10000}
    variants: *variants
