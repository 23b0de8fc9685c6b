name: drum
description: The lowest mode and eigenvalue of a drum with a hole.
problem: drum
tolerance: 1e-3
