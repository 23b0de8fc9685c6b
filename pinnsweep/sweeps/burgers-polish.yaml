name: burgers-polish
description: Burgers' equation to many digits; a small search, and a long second-order finish for the best run.
problem: burgers
settings: {layers: 3, width: 20, epochs: 2000, points_momentum: 2000}
stages:
  - {method: grid, space: {lr: [1e-3, 3e-3]}}
  - method: polish
    settings: {finish_steps: 16000, resample_every: 250, points_momentum: 8000, points_start: 500, points_walls: 200}
