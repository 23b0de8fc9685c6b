name: obstacle
description: Steady flow past a cylinder.
problem: obstacle
