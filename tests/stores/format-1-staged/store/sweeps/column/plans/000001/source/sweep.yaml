problem: biot
settings: {layers: 1, width: 3, epochs: 4, points_momentum: 12, points_mass: 12}
stages:
  - {method: grid, space: {lr: [1e-3, 1e-2]}}
  - {method: replicate, seeds: 1}
