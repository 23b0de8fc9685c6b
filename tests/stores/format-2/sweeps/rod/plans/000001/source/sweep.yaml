problem: rod.py
settings: {layers: 1, width: 3, epochs: 18, log_every: 9, points_balance: 12, resample: residual, resample_every: 4}
stages:
  - {method: halving, space: {lr: [1e-3, 1e-2, 3e-2], const.k: [1, 2]}}
  - {method: bayes, calls: 2, sampler: tpe, from: halving, space: {weight_ends: {log: [1, 10]}}}
  - {method: polish, settings: {finish_steps: 2}}
