name: tpinn-slab
description: The TPINN paper's two-layer slab, forward, in the four cases of its fig. 27.
problem: slab
settings:
  layers: 2
  width: 10
  epochs: 200
  log_every: 100
  points_conduction: 10
  sampling: graded
  scaling: none
  finish: slsqp
stages:
  - {name: C1, method: grid, space: {const.a.left: [0.02], const.a.right: [2]}}
  - {name: C2, method: grid, space: {const.a.left: [0.8], const.a.right: [1.5]}}
  - {name: C3, method: grid, space: {const.a.left: [1.5], const.a.right: [0.8]}}
  - {name: C4, method: grid, space: {const.a.left: [2], const.a.right: [0.02]}}
