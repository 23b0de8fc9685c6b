name: holed-plate
description: The stresses around a hole in a plate.
problem: holed-plate
tolerance: 1e-3
