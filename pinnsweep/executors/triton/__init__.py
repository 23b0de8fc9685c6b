"""The GPU executor: one Triton kernel takes a tile of points forward, through the residuals and back."""
