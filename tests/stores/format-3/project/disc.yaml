problem: problems.py:disc
settings: {layers: 1, width: 6, epochs: 0, finish: gauss-newton, finish_steps: 10, windows: 2, points_heat: 100}
