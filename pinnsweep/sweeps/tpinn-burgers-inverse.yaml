name: tpinn-burgers-inverse
description: The viscosity from 300 measurements on those regions, six times at each noise level.
problem: burgers-inverse
truth: {nu: 0.003183098861837907}   # 0.01 / pi
observations: {measured: [u], points: 300}
objective: val_loss
seeds: 6
settings: {layers: 3, width: 12, epochs: 1000, points_momentum: 400, finish: broyden, finish_steps: 1500}
stages:
  - {name: tpinn, method: grid, space: {noise: [0, 0.01, 0.05]}}
