name: biot-polish
description: Biot's problem with automatic scales; a small search, and a second-order finish for the best run.
problem: biot
stages:
  - {method: grid, space: {lr: [1e-3, 3e-3]}}
  - {method: polish, settings: {finish_steps: 4000}}
