name: conductivity
description: A conductivity that varies along a rod, from 40 noisy temperatures.
problem: conductivity
observations: {measured: T, points: 40}
settings: {noise: 0.0024}   # 1 K
