problem: problems.py:rod
observations: {measured: T, points: 20}
settings: {layers: 1, width: 6, epochs: 200, finish_steps: 200, points_conduction: 50, noise: 0.002}
