name: tpinn-conduction-inverse
description: Both conductivities from temperatures and fluxes, six times at each noise level.
problem: conduction-inverse
truth: {k: {left: 1, right: 5}}
observations: {measured: [T, q], points: 40}
objective: val_loss
seeds: 6
settings: {layers: 2, width: 15, epochs: 1000, points_conduction: 200, finish: broyden, finish_steps: 800}
stages:
  - {name: tpinn, method: grid, space: {noise: [0, 0.01, 0.05]}}
