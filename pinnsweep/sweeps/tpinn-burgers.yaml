name: tpinn-burgers
description: Burgers' equation on three regions, joined by the default continuity conditions.
problem: burgers-split
seeds: 2
settings: {layers: 3, width: 16, epochs: 2000, points_momentum: 600, finish: broyden, finish_steps: 3000}
