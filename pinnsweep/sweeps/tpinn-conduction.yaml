name: tpinn-conduction
description: A square of two materials, forward.
problem: conduction
seeds: 2
settings: {layers: 3, width: 15, epochs: 1000, points_conduction: 400, finish: broyden}
