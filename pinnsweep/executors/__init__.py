"""Evaluate and differentiate a pack's residuals: in torch, or in compiled kernels."""
