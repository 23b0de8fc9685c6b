name: tpinn-sharing
description: TPINN against DPINN and a single network, on the square of two materials.
problem: conduction
seeds: 6
settings: {layers: 3, width: 15, epochs: 1000, points_conduction: 200, finish: broyden, finish_steps: 800}
stages:
  - method: compare
    variants:
      single: {unshared: none}
      dpinn: {unshared: all}
      tpinn: {unshared: [1]}
